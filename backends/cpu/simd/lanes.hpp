// The innermost loops of convolution with a channel in each lane.
#pragma once

#include <span>

#include "simd/prefetcher.hpp"

namespace volute::cpu {

/// Where a strip starts.
struct Strip {
  std::int32_t x;
  std::int32_t y;
};

/// A filter applied to one vector of channels. Outputs come in strips along a row, and taps in runs along a row, so
/// that each input is loaded once for a strip and a run.
struct LaneFilter {
  const float* x;
  int64_t x_stride;  ///< From one pixel to the next.
  int64_t step;      ///< Pixels of x for each output.
  const Strip* strips;
  int64_t strip_count;
  std::span<const std::int32_t> runs = {};  ///< Offsets in x.
  float* weights;                           ///< A vector for each tap.
  float* y;
  int64_t y_stride;
  /// For each lane written, the lane that it takes, or -1 for zero. Null keeps each lane where it is.
  const std::int32_t* shuffle = nullptr;
  const float* bias;
  bool adds = false;
  Prefetcher* prefetcher;  ///< Stepped for each strip.
};

using LaneKernel = void (*)(const LaneFilter&);

/// How many of so many neighbouring taps the next run takes.
constexpr int64_t run_length(int64_t taps, int64_t step) {
  return step > 2 ? 1 : taps == 6 ? 3 : std::min<int64_t>(taps, 7);
}

/// Strips are 7 or 8 long. The forward kernel sets y to shuffle(the sum over taps of weights times x). The gradient's
/// adds to the weights the sum over pixels of shuffle(y) times x.
LaneKernel lane_kernel_for(bool gradient, int64_t strip, int64_t run, int64_t step);

}  // namespace volute::cpu
