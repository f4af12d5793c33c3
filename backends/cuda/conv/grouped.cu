// The forward pass and the data gradient on tensor cores: cells times weights, summed over taps and source channels.
#include "conv/grouped.cuh"

constexpr int matrices = tiling.matrices();
constexpr int bundle_columns = tiling.target.parts() * tiling.target.part / 8;

/// The chunks of source channels that each phase sums over. Two make a matrix, and a tap of -1 fills up an odd one.
struct Schedule {
  int first_matrix[tiling.phases() + 1];
  int offset[2 * matrices];
  int tap[2 * matrices];
  int channel[2 * matrices];
};

constexpr Schedule schedule = [] {
  Schedule list = {};
  int count = 0;
  const auto add = [&](int offset, int tap, int channel) {
    list.offset[count] = offset;
    list.tap[count] = tap;
    list.channel[count++] = channel;
  };
  for (int phase = 0; phase < tiling.phases(); ++phase) {
    for (int tap = 0; tap < filter.taps(); ++tap) {
      const int offset = tap_offset(phase, tap);
      for (int i = 0; offset >= 0 && i < tiling.chunks(); ++i) add(offset + 16 * i, tap, i * tiling.chunk());
    }
    if (count % 2 != 0) add(list.offset[count - 1], -1, 0);
    list.first_matrix[phase + 1] = count / 2;
  }
  return list;
}();

/// Rearranges the weights as [bundle, 8 targets, matrix, lane, chunk], so that a lane loads its operand in one access.
extern "C" __global__ void pack(const __grid_constant__ Operands operands, T* packed) {
  constexpr int per_word = 4 / sizeof(T);
  constexpr int bundled = tiling.source.width / filter.source_width;
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 word = index / per_word;
  const int lane = word / 2 % 32;
  const int chunk = word / 64 % matrices * 2 + word % 2;
  const int column = word / 64 / matrices;
  const int source = schedule.channel[chunk] + lane % 4 * per_word + index % per_word;
  const int target = column % bundle_columns * 8 + lane / 4;
  const int member = source / filter.source_width;
  const int group = column / bundle_columns * bundled + member;
  const int tap = schedule.tap[chunk];
  begin_kernel();
  if (word >= tiling.packed_words()) return;
  T weight = {};
  if (tap >= 0 && member == target / filter.target_width && member < bundled && group < filter.groups) {
    const int from = source % filter.source_width, to = target % filter.target_width;
    weight = filter.transposed() ? read_weight(operands, group * filter.source_width + from, tap, to)
                                 : read_weight(operands, group * filter.target_width + to, tap, from);
  }
  packed[index] = weight;
}

DEVICE f32 bias_of(const Buffers& buffers, int bundle, int target) {
  if (!filter.biased) return 0;
  return widen(buffers.bias[smaller(bundle * tiling.target.width + target, tiling.target.channels - 1)]);
}

/// Computes one warp's unit of the target tile.
DEVICE void multiply(u32 unit, const Block& block, const Buffers& buffers, const char* sources, char* targets) {
  const int lane = threadIdx.x % 32;
  const int first_cell = unit % tiling.row_groups() * tall * 16;
  const int first_target = unit / tiling.row_groups() % tiling.column_groups() * wide * 8;
  const int bundle = unit / (tiling.row_groups() * tiling.column_groups()) % tiling.bundles;
  const int phase = tiling.phases() == 1 ? 0 : unit / (tiling.units() / tiling.phases());

  const int column = (block.first_bundle + bundle) * bundle_columns + (block.target_start + first_target) / 8;
  const auto* weights = static_cast<const Pack<u32, 2>*>(buffers.packed) + column * matrices * 32 + lane;
  const char* rows[tall];
  f32 sums[tall][wide][4];
  UNROLL for (int m = 0; m < tall; ++m) {
    rows[m] = sources + cell_offset(first_cell + m * 16 + lane % 16) + bundle * tiling.source.part * sizeof(T);
    UNROLL for (int i = 0; i < wide * 4; ++i) {
      const int target = block.target_start + first_target + i / 4 * 8 + lane % 4 * 2 + i % 2;
      sums[m][i / 4][i % 4] = bias_of(buffers, block.first_bundle + bundle, target);
    }
  }

  constexpr int unroll = tiling.phases() > 1 ? 2 : matrices * wide <= 20 ? matrices : 3;
#pragma unroll unroll
  for (int matrix = schedule.first_matrix[phase]; matrix < schedule.first_matrix[phase + 1]; ++matrix) {
    const int offset = schedule.offset[2 * matrix + lane / 16];
    Pack<u32, 2> b[wide];
    UNROLL for (int n = 0; n < wide; ++n) b[n] = weights[(n * matrices + matrix) * 32];
    UNROLL for (int m = 0; m < tall; ++m) {
      u32 a[4];
      load_matrices(a, rows[m] + offset);
      UNROLL for (int n = 0; n < wide; ++n) multiply_add(sums[m][n], a, b[n].data);
    }
  }

  targets += (phase * tiling.padded_volume() + first_cell + lane / 4) * target_pitch +
             (bundle * tiling.target.part + first_target + lane % 4 * 2) * sizeof(T);
  UNROLL for (int row = 0; row < 2 * tall; ++row) {
    UNROLL for (int n = 0; n < wide; ++n) {
      const f32* pair = &sums[row / 2][n][row % 2 * 2];
      Pack<T, 2>::of({pair[0], pair[1]}).store(targets + row * 8 * target_pitch + n * 8 * sizeof(T));
    }
  }
}

template <class Loop>
DEVICE void convolve_tiles(ChainOutput<Loop>, const Operands& operands, const Geometry& geometry,
                           const Buffers& buffers) {
  using Results = Share<Loop, false>;
  const Block block;
  const Results results(operands, geometry, block);
  Corner corner(geometry, block.row);
  clear_shared();
  begin_kernel();
  Stage<Input0, true> stage(operands, geometry, block);
  stage.request(corner);
  end_copies();
  Output::Writer<Results::V> writer(operands, results.channel);

  const u32 count = tiling.count(geometry);
#pragma unroll 1
  for (u32 index = block.row; index < count; index += block.rows) {
    const Corner next(geometry, index + block.rows);
    await_copies<0>();
    const char* sources = stage.receive(corner);
    if constexpr (tiling.target.relayed != 0) results.request_operands(corner);
    end_copies();
    if (index + block.rows < count) stage.request(next);
    end_copies();
    __syncthreads();
#pragma unroll 1
    for (u32 unit = threadIdx.x / 32; unit < tiling.units(); unit += tiling.warps) {
      multiply(unit, block, buffers, sources, results.tile);
    }
    await_copies<1>();
    __syncthreads();
    results.template for_each<Loop::plain ? 4 : 2>(corner, [&](int position, Place place, bool inside) {
      if (!inside) return;
      writer.write(place, Pack<T, Results::V>::load(results.at(position)),
                   results.template relay<true>(position, place));
    });
    corner = next;
  }
  writer.store_partials(shared,
                        static_cast<Output::Partial*>(buffers.partials) + i64(block.row) * tiling.target.channels,
                        Results::columns, results.exists);
}

extern "C" __global__ __launch_bounds__(tiling.threads(),
                                        tiling.resident) void convolve(const __grid_constant__ Operands operands,
                                                                       const __grid_constant__ Geometry geometry,
                                                                       const Buffers buffers) {
  convolve_tiles(Output{}, operands, geometry, buffers);
}
