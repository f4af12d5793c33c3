// Any map or reduce. A block is `width` places along the fixed axes by `depth` along the looped ones, and the grid's y
// splits the loop further. A reduction that is split leaves partials[split][row] for merge.cu.
#include "loops/nest.cuh"

extern __shared__ __align__(16) char shared[];

struct Thread {
  int width, depth;
  int across, down;
  Index fixed;
  bool active;  ///< Idle threads still take part in merging.
};

template <int Pass>
DEVICE void traverse(const Thread& thread, const Access& origin, Lanes& lanes) {
  const Index count = origin.sizes.looped_count;
  const Index stride = thread.depth * gridDim.y;
  // Backwards, because the kernel before left the end of its output in the cache, and the next starts at the front.
  const auto place = [&](Index i) { return count - 1 - i; };
  _Pragma("unroll 1") for (Index i = blockIdx.y * thread.depth + thread.down; i < count; i += stride * unroll) {
    Lanes::Fetched fetched[unroll];
    UNROLL for (int u = 0; u < unroll; ++u) {
      if (i + u * stride < count) fetched[u] = Lanes::fetch(origin.at<true>(place(i + u * stride)));
    }
    UNROLL for (int u = 0; u < unroll; ++u) {
      if (i + u * stride >= count) break;
      const Index at = place(i + u * stride);
      lanes.step<Pass>(origin.at<true>(at), fetched[u], lanes_share_row ? Indices{i64(at) * V, 1} : Indices{i64(at)});
    }
  }
}

/// Gives each thread the block's result for its row. The row's threads are neighbours, and a power of two in number.
template <int Pass, class Partial>
DEVICE void merge_along(const Thread& thread, const Lanes& lanes, Partial (&totals)[V]) {
  Partial total = lanes.partial<Pass>(0);
  UNROLL for (int i = 1; i < V; ++i) total.merge(lanes.partial<Pass>(i));
  for (int mask = 1; mask < min(thread.depth, 32); mask *= 2) {
    // Both sides merge in the same order, so that they agree to the bit.
    const Partial other = shuffle_xor(total, mask);
    const Partial later = threadIdx.x & mask ? total : other;
    if (threadIdx.x & mask) total = other;
    total.merge(later);
  }
  if (thread.depth > 32) {
    auto* scratch = reinterpret_cast<Partial*>(shared);
    if (Pass > 0) __syncthreads();
    if (thread.down % 32 == 0) scratch[thread.down / 32 * thread.width + thread.across] = total;
    fold(scratch, blockDim.x / 32, thread.width);
    total = scratch[thread.across];
  }
  UNROLL for (Partial& copy : totals) copy = total;
}

/// Gives each lane the block's result for its own row.
template <int Pass, class Partial>
DEVICE void merge_down(const Thread& thread, const Lanes& lanes, Partial (&totals)[V]) {
  auto* scratch = reinterpret_cast<Partial*>(shared);
  if (Pass > 0) __syncthreads();
  UNROLL for (int i = 0; i < V; ++i) scratch[(thread.down * V + i) * thread.width + thread.across] =
      lanes.partial<Pass>(i);
  fold(scratch, blockDim.x * V, thread.width * V);
  UNROLL for (int i = 0; i < V; ++i) totals[i] = scratch[i * thread.width + thread.across];
}

template <int Pass>
DEVICE void run_from(const Thread& thread, const Access& origin, Lanes& lanes, void* partials) {
  if (thread.active) traverse<Pass>(thread, origin, lanes);
  using Partial = decltype(lanes.partial<Pass>(0));
  Partial totals[V];
  const bool stores = thread.active && thread.down == 0;
  if constexpr (Partial::reduces) {
    if constexpr (lanes_share_row) {
      merge_along<Pass>(thread, lanes, totals);
    } else {
      merge_down<Pass>(thread, lanes, totals);
    }
    if (Program::passes == 1 && gridDim.y > 1) {
      constexpr int rows = lanes_share_row ? 1 : V;
      Partial* to = static_cast<Partial*>(partials) + (blockIdx.y * origin.sizes.fixed_count + thread.fixed) * rows;
      UNROLL for (int i = 0; i < rows && stores; ++i) to[i] = totals[i];
      return;
    }
  }
  lanes.conclude<Pass>(origin, totals, origin.sizes.row_length, stores);
  if constexpr (Pass + 1 < Program::passes) run_from<Pass + 1>(thread, origin, lanes, partials);
}

extern "C" __global__ __launch_bounds__(256) void loop(const __grid_constant__ Operands operands,
                                                       const __grid_constant__ Sizes sizes, int width, int depth,
                                                       void* partials) {
  Thread thread{width, depth};
  thread.across = lanes_share_row ? threadIdx.x / depth : threadIdx.x % width;
  thread.down = lanes_share_row ? threadIdx.x % depth : threadIdx.x / width;
  thread.fixed = Index(gridDim.x - 1 - blockIdx.x) * width + thread.across;
  thread.active = thread.fixed < sizes.fixed_count;
  const Access origin = Access{operands, sizes}.at<false>(thread.active ? thread.fixed : 0);
  begin_kernel();
  Lanes lanes;
  lanes.begin(origin);
  run_from<0>(thread, origin, lanes, partials);
}
