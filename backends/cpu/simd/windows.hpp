// Pooling and its gradient, for all channels of one pixel.
#pragma once

#include <volute/backend.h>

#include <cstdint>

namespace volute::cpu {

/// A pixel that adds to the one being made.
struct Cell {
  std::int64_t offset;  ///< Of its first channel.
  std::int32_t place;   ///< In the kernel.
  float share;          ///< Its weight in an average.
};

struct Window {
  const void* from;
  const Cell* cells;
  std::int64_t cell_count;
  void* to;
  std::int64_t offset;  ///< Of the pixel being made.
  std::int64_t channels;
  void* taps;  ///< Written by max pooling unless null, and read by its gradient.
};

using Pool = void (*)(const Window&);

/// For f32, bf16 and f16, with taps of u8 or i32.
Pool pool_for(vl_op_kind kind, vl_pool_mode mode, vl_dtype dtype, vl_dtype taps);

}  // namespace volute::cpu
