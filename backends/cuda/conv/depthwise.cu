// The forward pass and the data gradient of a depthwise convolution.
#include "conv/depthwise.cuh"

constexpr int together = tiling.together;
constexpr int rounds = tiling.outer() / together;
constexpr int made = down.targets();
constexpr int targets = tiling.targets();

using Reader = Input0::Reader<V>;
using Writer = Output::Writer<V>;

/// The block's weights, in shared memory with the channels innermost, and a thread's share of them in registers.
struct Weights {
  static constexpr int taps = tiling.outer() * inner;
  static constexpr int pitch = tiling.slab() + V;
  f32 values[together][inner][V];

  static DEVICE void stage(const Operands& operands, int first_channel) {
#pragma unroll 16
    for (int i = threadIdx.x; i < tiling.slab() * taps; i += tiling.threads()) {
      const int tap = filter_tap(i % taps);
      const T weight = read_weight(operands, smaller(first_channel + i / taps, channels - 1), larger(tap, 0), 0);
      reinterpret_cast<T*>(shared)[i % taps * pitch + i / taps] = tap < 0 ? T{} : weight;
    }
    __syncthreads();
  }

  DEVICE void load(int round, int lane) {
    const T* first = reinterpret_cast<const T*>(shared) + round * inner * pitch + lane * V;
    UNROLL for (int tap = 0; tap < together * inner; ++tap) {
      const auto pack = Pack<T, V>::load(first + tap * pitch);
      UNROLL for (int v = 0; v < V; ++v) values[tap / inner][tap % inner][v] = pack[v];
    }
  }
};

/// The open cells of a strip.
struct Sums {
  f32 values[open][made][targets][V];

  /// Drops the oldest cell and opens a new one. It costs nothing, since a multiply-add can write to any register.
  DEVICE void advance(const Pack<T, V>& bias) {
    UNROLL for (int cell = 0; cell < open; ++cell) {
      UNROLL for (int i = 0; i < made * targets * V; ++i) {
        const int y = i / V / targets, x = i / V % targets, v = i % V;
        values[cell][y][x][v] = cell + 1 < open ? values[smaller(cell + 1, open - 1)][y][x][v] : bias[v];
      }
    }
  }

  DEVICE void add(int row, const f32 (&sources)[span][V], const f32 (&weights)[inner][V]) {
    UNROLL for (int i = 0; i < open * made; ++i) {
      UNROLL for (int tap = 0; tap < down.taps; ++tap) {
        if (meets(i / made, i % made, tap, row)) add(values[i / made][i % made], sources, &weights[tap * across.taps]);
      }
    }
  }

  static DEVICE void add(f32 (&sums)[targets][V], const f32 (&sources)[span][V], const f32 (*weights)[V]) {
    UNROLL for (int tap = 0; tap < across.taps; ++tap) {
      UNROLL for (int x = 0; x < targets; ++x) {
        const int source = across.local_source(x, tap);
        if (source < 0) continue;
        UNROLL for (int v = 0; v < V; ++v) sums[x][v] = fmaf(sources[source][v], weights[tap][v], sums[x][v]);
      }
    }
  }
};

DEVICE void convolve_run(const Run& run, const Strip& strip, const Reader& reader, Writer& writer, Weights& weights,
                         const Pack<T, V>& bias) {
  Row<Reader, true> sources[together * fed];
  Row<Writer, false> results[made];
  Sums sums = {};
  const auto fetch_sources = [&](int step, int round) {
    UNROLL for (int i = 0; i < together * fed; ++i) {
      const int outer = round + i / fed;
      const int row = run.source_row(step, i % fed, outer);
      sources[i].fetch(reader, run.geometry.source, row, strip.column_of(outer), strip.channel);
    }
  };
  const auto begin_step = [&](int step) {
    UNROLL for (int y = 0; y < made; ++y) {
      const int row = run.target_row(step - (open - 1), y);
      results[y].fetch(writer, run.geometry.target, row, strip.target_column, strip.channel);
    }
    sums.advance(bias);
  };
  const auto end_step = [&] { UNROLL for (int y = 0; y < made; ++y) results[y].write(writer, sums.values[0][y]); };

  // With tall filters, a second loop finishes the cells that have only padding left to read.
  constexpr bool drains = open > 2;
  const int end = drains ? run.end_step() : run.steps();
  int step = run.first_step();
  fetch_sources(step, 0);
  UNROLL for (int cell = 0; cell < open; ++cell) sums.advance(bias);
#pragma unroll 1
  for (; step < end; ++step) {
    begin_step(step);
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      f32 values[together * fed][span][V];
      bool live = rounds == 1;
      UNROLL for (int i = 0; i < together * fed; ++i) {
        sources[i].read(reader, values[i]);
        live |= sources[i].live();
      }
      fetch_sources(step + (round + 1) / rounds, (round + 1) % rounds);
      if (!live) continue;
      if constexpr (rounds > 1) weights.load(round, strip.lane);
      UNROLL for (int i = 0; i < together * fed; ++i) sums.add(i % fed, values[i], weights.values[i / fed]);
    }
    end_step();
  }
#pragma unroll 1
  for (; drains && step < run.steps(); ++step) {
    begin_step(step);
    end_step();
  }
}

extern "C" __global__ __launch_bounds__(tiling.threads()) void convolve(const __grid_constant__ Operands operands,
                                                                        const __grid_constant__ Geometry geometry,
                                                                        const Buffers buffers) {
  const Strip strip(geometry);
  begin_kernel();
  const Reader reader(operands, strip.channel);
  Writer writer(operands, strip.channel);
  const auto bias = filter.biased ? Pack<T, V>::load(buffers.bias + strip.channel) : Pack<T, V>{};
  Weights weights;
  Weights::stage(operands, strip.first_channel);
  if constexpr (rounds == 1) weights.load(0, strip.lane);
  for_each_run(geometry, strip, [&](const Run& run) { convolve_run(run, strip, reader, writer, weights, bias); });
  writer.store_partials(shared, static_cast<Output::Partial*>(buffers.partials) + i64(strip.block_row) * channels,
                        tiling.lanes, strip.active);
}
