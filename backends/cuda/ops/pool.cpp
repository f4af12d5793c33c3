// Shapes ops/pool.cu for a task.
#include <algorithm>

#include "codegen/chain.hpp"
#include "families.hpp"

namespace volute::cuda {
namespace {

class Pool final : public Kernel {
 public:
  Pool(Gpu& gpu, const vl_task& task)
      : chain_(gpu, task), window_(task.ops[0].pool.window), channels_(static_cast<int>(task.ops[0].pool.channels)) {
    const vl_op& op = task.ops[0];
    const bool gradient = op.kind == VL_POOL_GRAD;
    const auto with_taps = gradient ? backend::inputs(op) : backend::outputs(op);
    if (with_taps.size() > 1) taps_ = with_taps[1].slot;
    pixels_ = backend::element_count(op.outputs[0]) / channels_;
    const int lanes = std::min(channels_ & -channels_, static_cast<int>(16 / backend::size_of(op.outputs[0].dtype)));

    Source source("ops/pool.cu");
    source.code(chain_.code())
        .type("Tap", taps_ == VL_NO_SLOT ? VL_U8 : with_taps[1].dtype)
        .type("Index", std::max(pixels_, backend::element_count(op.inputs[0]) / channels_) < 1 << 30 ? VL_I32 : VL_I64)
        .constant("V", lanes)
        .constant("mode", op.pool.mode)
        .constant("gradient", gradient)
        .constant("has_taps", taps_ != VL_NO_SLOT);
    describe_window(source, gradient);
    function_ = gpu.function(source, "pool");

    const int groups = channels_ / lanes;
    width_ = groups <= 64 ? groups : 32;
    const int depth = 256 / width_;
    grid_.threads = width_ * depth;
    grid_.shared_bytes = chain_.scratch_bytes(grid_.threads, lanes);
    const int64_t tiles = ceil_div(groups, width_);
    const int64_t one_wave = gpu.resident_blocks(function_, grid_.threads, grid_.shared_bytes) / tiles;
    grid_.blocks = {tiles, std::clamp<int64_t>(one_wave, 1, ceil_div(pixels_, depth)), 1};
    info.workspace_bytes = chain_.partial_bytes(grid_.blocks[1]);
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    const void* partials = backend::address(launch.workspace);
    queue.launch(function_, grid_, chain_.operands(launch), window_, address(launch, taps_), partials, pixels_,
                 channels_, width_);
    chain_.finish(queue, launch, partials, grid_.blocks[1]);
  }

 private:
  // Larger windows tend to follow the input's size, so they are run-time arguments.
  void describe_window(Source& source, bool gradient) const {
    const bool known = std::ranges::max(window_.kernel) <= 3 && std::ranges::max(window_.stride) <= 3;
    const std::array<int64_t, 3> unused{1, 1, 1};
    int64_t steps = 1;
    for (int d = 0; d < 3; ++d)
      steps *= gradient ? (window_.kernel[d] - 1) * window_.dilation[d] / window_.stride[d] + 1 : window_.kernel[d];
    const bool flat =
        window_.input[0] == 1 && window_.output[0] == 1 && window_.kernel[0] == 1 && window_.before[0] == 0;
    source.constant("known", known)
        .constant("first_axis", flat)
        .constant("unroll", known      ? std::min<int64_t>(steps, 9)
                            : gradient ? 1
                                       : 4)
        .constants("kernels", known ? std::span<const int64_t>(window_.kernel) : unused)
        .constants("strides", known ? std::span<const int64_t>(window_.stride) : unused)
        .constants("dilations", known ? std::span<const int64_t>(window_.dilation) : unused);
  }

  Chain chain_;
  vl_window window_;
  int channels_;
  int64_t pixels_;
  std::int32_t taps_ = VL_NO_SLOT;
  int width_;
  Grid grid_;
  CUfunction function_;
};

}  // namespace

Candidates pool_candidates(Gpu& gpu, const vl_task& task) {
  if (!Chain::accepts(task) || task.before[1] != nullptr) return {};
  return {candidate<Pool>("pool", gpu, task)};
}

}  // namespace volute::cuda
