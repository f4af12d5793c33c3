// Pooling, its gradient and resampling, for a run of pixels along the last axis.
#pragma once

#include <volute/backend.h>

#include <cstdint>
#include <span>

namespace volute::cpu {

/// What a step along some axes adds to a pixel that is read.
struct Cell {
  std::int64_t offset;  ///< Of its first channel.
  std::int32_t place;   ///< In the kernel.
  float share;          ///< Its weight in a sum.

  [[nodiscard]] Cell then(const Cell& next) const {
    return {offset + next.offset, place + next.place, share * next.share};
  }
};

/// Each pixel is made from its own columns of the same rows.
struct Windows {
  const void* from;
  std::span<const Cell> rows;
  const Cell* columns;
  std::span<const std::int64_t> bounds;  ///< Where each pixel's columns begin, and where the last one's end.
  void* to;
  std::int64_t offset;  ///< Of the first pixel.
  std::int64_t channels;
  void* taps;  ///< Written by max pooling unless null, and read by its gradient.
};

using Pool = void (*)(const Windows&);

/// For f32, bf16 and f16, with taps of u8 or i32.
Pool pool_for(const vl_op& op, vl_dtype taps);

}  // namespace volute::cpu
