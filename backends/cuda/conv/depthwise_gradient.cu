// The weight gradient of a depthwise convolution. Each block sums one outer tap over its strips.
#include "conv/depthwise.cuh"

using SourceReader = Input1::Reader<V>;
using TargetReader = Input0::Reader<V>;

DEVICE void add_row(f32 (*sums)[V], const f32 (&sources)[span][V], const f32 (&targets)[tiling.cells][V]) {
  UNROLL for (int x = 0; x < tiling.cells; ++x) {
    UNROLL for (int tap = 0; tap < across.taps; ++tap) {
      const int source = across.local_source(x, tap);
      UNROLL for (int v = 0; v < V; ++v) sums[tap][v] = fmaf(sources[source][v], targets[x][v], sums[tap][v]);
    }
  }
}

DEVICE void add_run(const Run& run, const Strip& strip, int outer, const SourceReader& x, const TargetReader& dy,
                    f32 (&sums)[inner][V]) {
  Row<SourceReader, true> sources[fed];
  Row<TargetReader, false> targets;
  const auto fetch = [&](int step) {
    UNROLL for (int row = 0; row < fed; ++row) {
      sources[row].fetch(x, run.geometry.source, run.source_row(step, row, outer), strip.column_of(outer),
                         strip.channel);
    }
    targets.fetch(dy, run.geometry.target, run.target_row(step, 0), strip.target_column, strip.channel);
  };

  f32 cells[open][tiling.cells][V] = {};
  const int end = run.end_step();
  fetch(0);
#pragma unroll 1
  for (int step = 0; step < end; ++step) {
    UNROLL for (int i = 0; i < (open - 1) * tiling.cells * V; ++i) {
      const int cell = i / V / tiling.cells, column = i / V % tiling.cells;
      cells[cell][column][i % V] = cells[cell + 1][column][i % V];
    }
    targets.read(dy, cells[open - 1]);
    f32 values[fed][span][V];
    bool live = false;
    UNROLL for (int row = 0; row < fed; ++row) {
      sources[row].read(x, values[row]);
      live |= sources[row].live();
    }
    fetch(step + 1);
    if (!live) continue;
    UNROLL for (int i = 0; i < fed * open; ++i) {
      UNROLL for (int tap = 0; tap < down.taps; ++tap) {
        if (meets(i % open, 0, tap, i / open)) add_row(&sums[tap * across.taps], values[i / open], cells[i % open]);
      }
    }
  }
}

/// Adds up the block's strips.
DEVICE void store_row(const f32 (&sums)[inner][V], int first_channel, int outer, f32* row) {
  f32* scratch = reinterpret_cast<f32*>(shared);
  UNROLL for (int i = 0; i < V * inner; ++i) scratch[threadIdx.x * V * inner + i] = sums[i % inner][i / inner];
  __syncthreads();
  for (int i = threadIdx.x; i < tiling.slab() * inner; i += tiling.threads()) {
    f32 total = 0;
    UNROLL for (int worker = 0; worker < tiling.workers; ++worker) total += scratch[worker * tiling.slab() * inner + i];
    const int channel = first_channel + i / inner;
    const int tap = filter_tap(outer * inner + i % inner);
    if (channel < channels && tap >= 0) row[weight_place(channel, tap, 0).offset] = total;
  }
}

extern "C" __global__ __launch_bounds__(tiling.threads()) void convolve(const __grid_constant__ Operands operands,
                                                                        const __grid_constant__ Geometry geometry,
                                                                        const Buffers buffers) {
  const Strip strip(geometry);
  const int outer = blockIdx.x / tiling.slabs() % tiling.outer();
  begin_kernel();
  const SourceReader x(operands, strip.channel);
  const TargetReader dy(operands, strip.channel);
  f32 sums[inner][V] = {};
  for_each_run(geometry, strip, [&](const Run& run) { add_run(run, strip, outer, x, dy, sums); });
  store_row(sums, strip.first_channel, outer,
            static_cast<f32*>(buffers.partials) + i64(strip.block_row) * filter.weights());
}

extern "C" __global__ void total(const __grid_constant__ Operands operands, const f32* partials, int rows,
                                 int columns) {
  add_rows<Output>(operands, partials, rows, columns);
}
