// Merges partials[split][row] in a fixed order, and computes each row's results. A block takes `width` rows.
#include "loops/nest.cuh"

extern "C" __global__ __launch_bounds__(256) void merge(const __grid_constant__ Operands operands,
                                                        const __grid_constant__ Sizes sizes, int width,
                                                        const Program::Partial0* partials, int splits) {
  using Partial = Program::Partial0;
  extern __shared__ __align__(16) char shared[];
  constexpr int unroll = 4;
  const int depth = blockDim.x / width;
  const i64 wanted = i64(blockIdx.x) * width + threadIdx.x % width;
  const i64 row = min(wanted, sizes.fixed_count - 1);
  const Access access = Access{operands, sizes}.at<false>(row);
  begin_kernel();
  Partial totals[1];
  for (int split = threadIdx.x / width; split < splits; split += depth * unroll) {
    Partial parts[unroll];
    UNROLL for (int u = 0; u < unroll; ++u) {
      if (split + u * depth < splits) parts[u] = partials[(split + u * depth) * sizes.fixed_count + row];
    }
    UNROLL for (const Partial& part : parts) totals[0].merge(part);
  }
  Lanes lanes;
  lanes.begin(access);
  totals[0] = merge_columns(totals[0], reinterpret_cast<Partial*>(shared), width);
  lanes.conclude<0>(access, totals, sizes.row_length, threadIdx.x < width && row == wanted);
}
