#include "gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <unordered_map>

namespace volute::cuda {

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw std::runtime_error(fmt::format("CUDA error {}: {}", static_cast<int>(result), text ? text : "unknown"));
}

Current::Current(CUcontext context) : context_(context) {
  if (context != nullptr) check(cuCtxGetCurrent(&outer_));
  if (outer_ != context) check(cuCtxSetCurrent(context));
}

Current::~Current() {
  if (outer_ != context_ && outer_ != nullptr) cuCtxSetCurrent(outer_);
}

struct Gpu::State {
  struct Module {
    std::mutex mutex;  // Held while it compiles.
    bool compiled = false;
    CUmodule handle = nullptr;
  };

  const vl_host* host = nullptr;
  bool present = false;
  CUdevice device = 0;
  Properties properties;
  std::once_flag retained;
  CUcontext context = nullptr;
  std::mutex mutex;
  std::unordered_map<std::string, Module> modules;  // By source text.
};

Gpu::Gpu(const Properties& properties, const vl_host* host) : state_(std::make_unique<State>()) {
  state_->properties = properties;
  state_->host = host;
}

Gpu::Gpu(int index, const vl_host& host) : Gpu(Properties{}, &host) {
  check(cuDeviceGet(&state_->device, index));
  state_->present = true;
  state_->properties = {.architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                        .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                        .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

Gpu::~Gpu() = default;

const Properties& Gpu::properties() const { return state_->properties; }
bool Gpu::present() const { return state_->present; }
CUdevice Gpu::device() const { return state_->device; }

int Gpu::attribute(CUdevice_attribute name) const {
  int value = 0;
  check(cuDeviceGetAttribute(&value, name, state_->device));
  return value;
}

CUcontext Gpu::context() {
  if (present())
    std::call_once(state_->retained, [&] { check(cuDevicePrimaryCtxRetain(&state_->context, state_->device)); });
  return state_->context;
}

CUfunction Gpu::function(const Source& source, const char* entry) {
  const std::string text = source.text();
  State::Module& module = [&]() -> State::Module& {
    const std::scoped_lock lock(state_->mutex);
    return state_->modules[text];
  }();
  const std::scoped_lock lock(module.mutex);
  const Current current = activate();
  if (!module.compiled) {
    const std::string code = compile(text, properties().architecture, state_->host);
    if (present()) check(cuModuleLoadData(&module.handle, code.data()));
    module.compiled = true;
  }
  if (!present()) return nullptr;

  CUfunction function = nullptr;
  int static_bytes = 0;
  check(cuModuleGetFunction(&function, module.handle, entry));
  check(cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           properties().shared_bytes - static_bytes));
  return function;
}

int Gpu::resident_blocks(CUfunction function, int threads, int shared_bytes) {
  int blocks = 1;
  if (present()) check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, shared_bytes));
  return std::max(blocks, 1) * properties().multiprocessors;
}

}  // namespace volute::cuda
