// What the product's two kernels share. They are compiled with `T` and `tiling`.
#pragma once

using namespace volute::cuda::gemm;
using volute::cuda::conv::Axis;

using Chunk = Pack<T, chunk>;
using Writer = Output::Writer<chunk>;

extern __shared__ __align__(16) char shared[];

struct Buffers {
  const T* bias;
  f32* sums;  ///< [splits, m, n]
  Output::Partial* partials;
};

/// Neighbouring blocks take the same rows, and so find input 0 in the cache.
struct Column {
  int count;
  int first;
  int channel;  ///< This thread's first in the result.
  bool there;

  DEVICE explicit Column(const Sizes& sizes)
      : count((sizes.n + tiling.width - 1) / tiling.width),
        first(blockIdx.x % count * tiling.width),
        channel(first + threadIdx.x % tiling.out_chunks * chunk),
        there(channel < sizes.n) {
    if (!there) channel = 0;
  }

  DEVICE Place place(const Sizes& sizes, int row) const {
    return {u32(row) * u32(sizes.n) + u32(channel), int(u32(row) / u32(sizes.sample_rows[2]))};
  }
};
