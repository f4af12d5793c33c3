// Streams, and the queue that launches straight onto one.
#pragma once

#include <memory>

#include "kernel.hpp"

namespace volute::cuda {

class Stream final : public backend::Stream, public Queue {
 public:
  /// Wraps a native stream, or makes a new one if that is null.
  Stream(Gpu& gpu, CUstream native);
  ~Stream() override;

  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] CUstream handle() const { return handle_; }

  std::unique_ptr<backend::Event> record() override;
  void wait(backend::Event& event) override;
  void upload(vl_binding to, const void* from, std::size_t bytes) override;
  void download(void* to, vl_binding from, std::size_t bytes) override;

  void call(const std::function<void(CUstream)>& library) override { library(handle_); }
  void submit(CUfunction function, const Grid& grid, void** arguments) override;

 private:
  Gpu& gpu_;
  CUstream handle_;
  bool owned_;
};

/// A launch in the driver's terms.
CUDA_KERNEL_NODE_PARAMS describe_launch(CUfunction function, const Grid& grid, void** arguments);

/// Captures launches as a CUDA graph.
std::unique_ptr<backend::Sequence> make_graph(Gpu& gpu, std::span<const vl_launch> launches);

}  // namespace volute::cuda
