// The plugin's entry point: an NVIDIA GPU as a backend device.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "stream.hpp"
#include "vendor/versions.hpp"

namespace volute::cuda {
namespace {

const vl_host* host = nullptr;

class Device final : public backend::Device {
 public:
  static int start(const vl_host& services) {
    host = &services;
    int count = 0;
    check(cuInit(0));
    check(cuDeviceGetCount(&count));
    return count;
  }

  explicit Device(int index) : gpu_(index, *host) {
    std::array<char, 100> name{};
    check(cuDeviceGetName(name.data(), name.size(), gpu_.device()));
    const Properties& properties = gpu_.properties();
    if (properties.architecture < 80) throw backend::Unsupported(fmt::format("{} is older than Ampere", name.data()));
    describe(fmt::format("{}, CUDA {}.{}, cuDNN {}, cuBLASLt {}", name.data(), CUDA_VERSION / 1000,
                         CUDA_VERSION % 1000 / 10, cudnn_version(), cublas_version()));
    info.priority = 20;
    info.dlpack_type = 2;
    info.dtypes = 0xff;
    info.slow_prepare = 1;
    info.resamples = 1;
    const double cycles = 1e3 * gpu_.attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * properties.multiprocessors;
    const bool data_centre = properties.architecture % 10 == 0 && properties.architecture < 120;
    info.f32_flops = cycles * (properties.architecture == 80 ? 128 : 256);
    info.half_flops = info.f32_flops * (data_centre ? 16 : 2);
    info.bytes_per_second = 2e3 * gpu_.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                            gpu_.attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  }

  std::vector<std::string> algorithms(const vl_task& task) override {
    std::vector<std::string> names;
    for (Candidate& candidate : candidates(gpu_, task)) names.push_back(std::move(candidate.name));
    return names;
  }

  std::unique_ptr<backend::Kernel> prepare(const vl_task& task, std::string_view algorithm) override {
    const Candidates all = candidates(gpu_, task);
    const auto chosen = std::ranges::find(all, algorithm, &Candidate::name);
    if (chosen == all.end()) throw backend::Unsupported(fmt::format("no algorithm is named {}", algorithm));
    const Current current = gpu_.activate();
    return chosen->make();
  }

  void* allocate(std::size_t bytes) override {
    const Current current = gpu_.activate();
    CUdeviceptr buffer = 0;
    check(cuMemAlloc(&buffer, bytes));
    return reinterpret_cast<void*>(buffer);
  }

  void* allocate_pinned(std::size_t bytes) override {
    const Current current = gpu_.activate();
    void* memory = nullptr;
    check(cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE));
    return memory;
  }

  void release(void* buffer) noexcept override {
    quietly([&] { cuMemFree(reinterpret_cast<CUdeviceptr>(buffer)); });
  }
  void release_pinned(void* memory) noexcept override {
    quietly([&] { cuMemFreeHost(memory); });
  }

  std::unique_ptr<backend::Stream> create_stream(void* native) override {
    return std::make_unique<Stream>(gpu_, static_cast<CUstream>(native));
  }

  std::unique_ptr<backend::Sequence> create_sequence(backend::Stream& /*stream*/,
                                                     std::span<const vl_launch> launches) override {
    return make_graph(gpu_, launches);
  }

 private:
  // Any thread may drop a tensor, even one that has never had a context, or while the process ends.
  void quietly(const auto& call) noexcept try {
    const Current current = gpu_.activate();
    call();
  } catch (const std::exception& error) {
    host->log(VL_LOG_DEBUG, error.what());
  }

  Gpu gpu_;
};

}  // namespace
}  // namespace volute::cuda

const vl_backend* volute_backend() { return volute::backend::table<volute::cuda::Device>("cuda"); }
