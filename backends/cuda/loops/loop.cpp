// Shapes loops/loop.cu for a map or reduce.
#include <algorithm>
#include <bit>
#include <optional>

#include "families.hpp"
#include "loops/merger.hpp"

namespace volute::cuda {
namespace {

constexpr int max_threads = 256;
// A thread adds its elements one after another, so the rounding error grows with their number.
constexpr int64_t max_steps = 1024;

int64_t bit_ceil(int64_t x) { return static_cast<int64_t>(std::bit_ceil<std::uint64_t>(x)); }

// A map keeps a thread on its channels, and on its sample too if that has enough pixels, so that it loads their
// operands once.
std::uint32_t looped_axes(const vl_op& op) {
  const vl_tensor& shape = op.outputs[0];
  if (op.kind == VL_REDUCE) return op.program.reduce_axes;
  if (shape.rank == 1) return 1;
  return shape.shape[shape.rank - 2] >= 16 ? 1U << (shape.rank - 2) : (1U << (shape.rank - 1)) - 1;
}

// As many lanes as fill 16 bytes of the narrowest tensor that the loop moves through, if its stores can use them.
int lane_count(const vl_op& op, std::uint32_t looped) {
  const std::vector<vl_tensor> tensors = tensors_of(op);
  for (int lanes = 8; lanes > 1; lanes /= 2) {
    const auto moves = [&](const vl_tensor& tensor) { return backend::varies_along(tensor, looped); };
    const auto gains = [&](const vl_tensor& tensor) {
      return moves(tensor) && packs(tensor, lanes) && backend::size_of(tensor.dtype) * lanes <= 16;
    };
    const auto allows = [&](const vl_tensor& output) { return !moves(output) || packs(output, lanes); };
    if (std::ranges::any_of(tensors, gains) && std::ranges::all_of(backend::outputs(op), allows) &&
        partial_size(op) * lanes * max_threads <= 64 << 10) {
      return lanes;
    }
  }
  return 1;
}

// All that decides a launch, but for the number of splits.
struct Tiling {
  std::uint32_t looped;
  int lanes;
  bool lanes_share_row;
  int unroll = 1;
  int width = 1;
  int depth = 1;
  int64_t tiles = 1;
  int64_t steps = 1;  // For each thread, if the loop is not split.

  Tiling(const vl_op& op, int multiprocessors)
      : looped(looped_axes(op)),
        lanes(lane_count(op, looped)),
        lanes_share_row((looped >> (op.outputs[0].rank - 1)) != 0) {
    std::size_t step_bytes = 1;
    for (const vl_tensor& input : backend::inputs(op)) {
      if (backend::varies_along(input, looped))
        step_bytes += std::max<std::size_t>(backend::size_of(input.dtype) * lanes, 4);
    }
    unroll = step_bytes > 64 || op.program.length > 100 ? 1 : step_bytes > 40 ? 2 : lanes > 1 ? 4 : 8;

    const int64_t fixed = count_along(op.outputs[0], ~looped) / (lanes_share_row ? 1 : lanes);
    const int64_t count = count_along(op.outputs[0], looped) / (lanes_share_row ? lanes : 1);
    if (lanes_share_row) {
      const bool many_rows = fixed * count > int64_t{multiprocessors} * 2048;
      depth = std::min<int64_t>(bit_ceil(ceil_div(count, many_rows ? 4 : 1)), max_threads);
      width = max_threads / depth;
    } else {
      // A narrow, deep block takes a short column whole, which saves merging it in a second launch.
      const bool whole = op.kind == VL_REDUCE && count <= 2048;
      const int64_t wanted = whole         ? std::max<int64_t>(max_threads / bit_ceil(ceil_div(count, 8)), 2)
                             : fixed <= 64 ? fixed
                                           : 32;
      width = std::min(fixed, std::max(wanted, max_threads / bit_ceil(count)));
      depth = std::min<int64_t>(max_threads / width, count);
    }
    tiles = ceil_div(fixed, width);
    steps = ceil_div(count, depth);
  }

  // Whether blocks that each take whole rows are enough.
  [[nodiscard]] bool needs_no_split(int multiprocessors) const {
    return steps <= 16 || (tiles >= 2 * multiprocessors && steps <= max_steps);
  }
};

class Loop final : public Kernel {
 public:
  Loop(Gpu& gpu, const vl_task& task, const Tiling& tiling)
      : tiling_(tiling),
        nest_(task.ops[0], tiling.looped, tiling.lanes),
        function_(gpu.function(nest_.source("loops/loop.cu").constant("unroll", tiling.unroll), "loop")) {
    const vl_op& op = task.ops[0];
    const int partial = static_cast<int>(partial_size(op));
    grid_.threads = tiling.width * tiling.depth;
    grid_.shared_bytes = partial * (tiling.lanes_share_row ? grid_.threads / 32 : grid_.threads * tiling.lanes);
    const int64_t one_wave = gpu.resident_blocks(function_, grid_.threads, grid_.shared_bytes) / tiling.tiles;
    int64_t splits = std::clamp<int64_t>(one_wave, 1, tiling.steps);
    if (partial != 0) {
      splits = std::max(std::min(splits, ceil_div(tiling.steps, 8)), ceil_div(tiling.steps, max_steps));
      if (tiling.needs_no_split(gpu.properties().multiprocessors)) splits = 1;
    }
    grid_.blocks = {tiling.tiles, std::min<int64_t>(splits, 65535), 1};
    if (partial != 0 && splits > 1) info.workspace_bytes = merger_.emplace(gpu, op).bytes(grid_.blocks[1]);
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    const void* partials = backend::address(launch.workspace);
    queue.launch(function_, grid_, nest_.operands.bind(launch), nest_.sizes, tiling_.width, tiling_.depth, partials);
    if (merger_) merger_->enqueue(queue, launch, partials, grid_.blocks[1]);
  }

 private:
  Tiling tiling_;
  Nest nest_;
  CUfunction function_;
  Grid grid_;
  std::optional<Merger> merger_;
};

}  // namespace

Candidates loop_candidates(Gpu& gpu, const vl_task& task) {
  const int multiprocessors = gpu.properties().multiprocessors;
  const vl_op& op = task.ops[0];
  const Tiling tiling(op, multiprocessors);
  if (backend::pass_count(op) > 1 && !tiling.needs_no_split(multiprocessors)) return {};
  if (partial_size(op) * max_threads > 64 << 10) return {};
  return {candidate<Loop>("loop", gpu, task, tiling)};
}

}  // namespace volute::cuda
