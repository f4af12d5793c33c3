// A matrix product as both the host and Hopper's kernels see it: y [m, n] from input 0 as [m, k] and input 1 as [n, k].
// A convolution's m counts pixels, and its k counts taps times channels.
//
// A block owns one tile's worth of columns and goes down the rows, a tile at a time, so that it can keep per-channel
// sums in registers. Operands pass through a ring of stages in shared memory, 64 of k each, and the ring runs on from
// one tile into the next. Blocks share a multiprocessor, so one multiplies while another writes.
#pragma once

#include "conv/geometry.cuh"

namespace volute::cuda::gemm {

constexpr int step_depth = 64;
/// The elements in 16 bytes.
constexpr int chunk = 8;

/// An operand in memory. In a stage it is rows of 128 bytes, in the same orientation.
struct Layout {
  int depth_major;  ///< Whether k is the innermost axis.
  int chunks;       ///< How many of a row's eight chunks are used.
};

struct Tiling {
  int groups;  ///< Of four warps.
  int slabs;   ///< Of 64 rows, for each group.
  int width;   ///< 64 or 128.
  int stages;
  int resident;
  int split;  ///< Whether blocks share k, and leave f32 sums for a second kernel.
  Layout a;
  Layout b;
  int depth;       ///< The part of a step that holds anything, a multiple of 16.
  int out_chunks;  ///< The same for a row of the result.
  int biased;
  int channels;    ///< Of input 0, if its rows are windows that have to be gathered; otherwise 0.
  int first_axis;  ///< Those before it have size 1.
  conv::Axis axes[3];

  [[nodiscard]] constexpr int threads() const { return groups * 128; }
  [[nodiscard]] constexpr int height() const { return groups * slabs * 64; }
  [[nodiscard]] constexpr int taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  [[nodiscard]] constexpr int stage_bytes() const { return (height() + width) * 128; }
  /// With room to align the stages.
  [[nodiscard]] constexpr int shared_bytes() const { return stages * stage_bytes() + 1024; }
};

/// What a kernel is told at run time.
struct Sizes {
  int m;
  int n;
  int k;
  int pitches[2];
  int sample_rows[3];  ///< Of input 0, input 1 and the result.
  int source[3];       ///< For gathering.
  int target[3];
  int block_rows;  ///< How many blocks take turns at the tiles of a column.
  int splits;
};

}  // namespace volute::cuda::gemm
