#include "stream.hpp"

#include <algorithm>

namespace volute::cuda {
namespace {

CUdeviceptr device_address(vl_binding binding) { return reinterpret_cast<CUdeviceptr>(backend::address(binding)); }

struct Event final : backend::Event {
  Event() { check(cuEventCreate(&handle, CU_EVENT_DEFAULT)); }
  ~Event() override { cuEventDestroy(handle); }

  void wait() override { check(cuEventSynchronize(handle)); }

  double seconds_since(backend::Event& start) override {
    float milliseconds = 0;
    check(cuEventElapsedTime(&milliseconds, static_cast<Event&>(start).handle, handle));
    return milliseconds * 1e-3;
  }

  CUevent handle = nullptr;
};

}  // namespace

Stream::Stream(Gpu& gpu, CUstream native) : gpu_(gpu), handle_(native), owned_(native == nullptr) {
  const Current current = gpu.activate();
  if (owned_) check(cuStreamCreate(&handle_, CU_STREAM_NON_BLOCKING));
}

Stream::~Stream() {
  if (owned_) cuStreamDestroy(handle_);
}

std::unique_ptr<backend::Event> Stream::record() {
  const Current current = gpu_.activate();
  auto event = std::make_unique<Event>();
  check(cuEventRecord(event->handle, handle_));
  return event;
}

void Stream::wait(backend::Event& event) {
  const Current current = gpu_.activate();
  check(cuStreamWaitEvent(handle_, static_cast<Event&>(event).handle, 0));
}

void Stream::upload(vl_binding to, const void* from, std::size_t bytes) {
  const Current current = gpu_.activate();
  check(cuMemcpyHtoDAsync(device_address(to), from, bytes, handle_));
}

void Stream::download(void* to, vl_binding from, std::size_t bytes) {
  const Current current = gpu_.activate();
  check(cuMemcpyDtoHAsync(to, device_address(from), bytes, handle_));
  check(cuStreamSynchronize(handle_));
}

void Stream::submit(CUfunction function, const Grid& grid, void** arguments) {
  const CUDA_KERNEL_NODE_PARAMS launch = describe_launch(function, grid, arguments);
  // The kernel may start before the one ahead of it has ended: see begin_kernel().
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{launch.gridDimX,
                              launch.gridDimY,
                              launch.gridDimZ,
                              launch.blockDimX,
                              1,
                              1,
                              launch.sharedMemBytes,
                              handle_,
                              &overlap,
                              gpu_.properties().architecture >= 90 ? 1U : 0U};
  check(cuLaunchKernelEx(&config, function, arguments, nullptr));
}

CUDA_KERNEL_NODE_PARAMS describe_launch(CUfunction function, const Grid& grid, void** arguments) {
  const auto blocks = [&](int axis) { return static_cast<unsigned>(std::max<int64_t>(grid.blocks[axis], 1)); };
  return {function,
          blocks(0),
          blocks(1),
          blocks(2),
          static_cast<unsigned>(grid.threads),
          1,
          1,
          static_cast<unsigned>(grid.shared_bytes),
          arguments,
          nullptr,
          nullptr,
          nullptr};
}

void Kernel::run(backend::Stream* stream, const vl_launch& launch) const {
  auto& queue = static_cast<Stream&>(*stream);
  const Current current = queue.gpu().activate();
  enqueue(queue, launch);
}

}  // namespace volute::cuda
