#include "loops/merger.hpp"

#include <algorithm>
#include <bit>

namespace volute::cuda {

Merger::Merger(Gpu& gpu, const vl_op& reduce)
    : nest_(reduce, reduce.program.reduce_axes, 1),
      partial_size_(static_cast<int>(partial_size(reduce))),
      function_(gpu.function(nest_.source("loops/merge.cu"), "merge")) {}

std::size_t Merger::bytes(int64_t splits) const { return round_up(splits * nest_.fixed_count * partial_size_, 256); }

void Merger::enqueue(Queue& queue, const vl_launch& launch, const void* partials, int64_t splits) const {
  constexpr int threads = 256;
  const int width = threads / std::min<int>(std::bit_ceil<std::uint64_t>(ceil_div(splits, 4)), 128);
  queue.launch(function_, {{ceil_div(nest_.fixed_count, width)}, threads, threads * partial_size_},
               nest_.operands.bind(launch), nest_.sizes, width, partials, static_cast<int>(splits));
}

}  // namespace volute::cuda
