// The weight gradient on tensor cores: sources under each tap times targets, summed over cells.
#include "conv/grouped.cuh"

/// Warps that have the same unit take turns along the cells, and each writes a row of its own.
constexpr int turns = tiling.warps / tiling.units();
constexpr int chunks = filter.taps() * tiling.chunks();
constexpr int depth = 32 / sizeof(T);

/// A warp's sums.
class Unit {
 public:
  DEVICE Unit() {
    UNROLL for (int i = 0; i < 2 * tall; ++i) {
      // With 16-bit elements a lane names a row of one chunk. With f32 it reads one channel of both.
      const int chunk = smaller(first_chunk_ + (sizeof(T) == 2 ? i / 2 * 2 + lane_ / 8 % 2 : i), chunks - 1);
      const int channel = bundle_ * tiling.source.part + chunk % tiling.chunks() * 8 + (sizeof(T) == 2 ? 0 : lane_ / 4);
      offsets_[i / 2][i % 2] = tap_offset(0, chunk / tiling.chunks()) + channel * sizeof(T);
    }
  }

  DEVICE void add(const char* sources, const char* targets) {
    targets += (bundle_ * tiling.target.part + first_target_) * sizeof(T);
#pragma unroll 1
    for (int cell = turn_ * depth; cell < tiling.volume(); cell += turns * depth) {
      u32 b[wide][2];
      UNROLL for (int n = 0; n < wide; ++n) load_targets(b[n], targets + cell * target_pitch + n * 8 * sizeof(T));
      UNROLL for (int m = 0; m < tall; ++m) {
        u32 a[4];
        load_sources(a, sources, cell, offsets_[m]);
        UNROLL for (int n = 0; n < wide; ++n) multiply_add(sums_[m][n], a, b[n]);
      }
    }
  }

  DEVICE void store(const Block& block, f32* rows) const {
    f32* row = rows + i64(block.row * turns + turn_) * filter.weights();
    UNROLL for (int i = 0; i < 2 * tall; ++i) {
      const u32 chunk = first_chunk_ + i;
      const u32 source = block.source_start + chunk % tiling.chunks() * 8 + lane_ / 4;
      const int member = source / filter.source_width;
      const int group = (block.first_bundle + bundle_) * (tiling.source.width / filter.source_width) + member;
      const bool exists = chunk < chunks && source < tiling.source.width && group < filter.groups;
      const int first = block.target_start + first_target_ + lane_ % 4 * 2 - member * filter.target_width;
      const Place place =
          weight_place(group * filter.target_width + first, chunk / tiling.chunks(), source % filter.source_width);
      UNROLL for (int j = 0; j < 2 * wide; ++j) {
        const int target = j / 2 * 8 + j % 2;
        if (exists && within(first + target, filter.target_width)) {
          row[place.offset + weight_place(target, 0, 0).offset] = sums_[i / 2][j / 2][i % 2 * 2 + j % 2];
        }
      }
    }
  }

 private:
  static DEVICE u32 word(const char* at) { return *reinterpret_cast<const u32*>(at); }

  DEVICE void load_targets(u32 (&b)[2], const char* first) const {
    if constexpr (sizeof(T) == 2) {
      load_transposed(b, first + lane_ % 16 * target_pitch);
    } else {
      UNROLL for (int i = 0; i < 2; ++i) b[i] = word(first + (lane_ % 4 + 4 * i) * target_pitch + lane_ / 4 * 4);
    }
  }

  DEVICE void load_sources(u32 (&a)[4], const char* sources, int cell, const int (&offsets)[2]) const {
    if constexpr (sizeof(T) == 2) {
      load_transposed(a, sources + cell_offset(cell + lane_ % 8 + lane_ / 16 * 8) + offsets[0]);
    } else {
      UNROLL for (int i = 0; i < 4; ++i) a[i] =
          word(sources + cell_offset(cell + lane_ % 4 + i / 2 * 4) + offsets[i % 2]);
    }
  }

  const u32 lane_ = threadIdx.x % 32;
  const u32 warp_ = threadIdx.x / 32;
  const int first_chunk_ = warp_ % tiling.row_groups() * tall * 2;
  const int first_target_ = warp_ / tiling.row_groups() % tiling.column_groups() * wide * 8;
  const int bundle_ = warp_ / (tiling.row_groups() * tiling.column_groups()) % tiling.bundles;
  const int turn_ = warp_ / tiling.units();
  int offsets_[tall][2];
  f32 sums_[tall][wide][4] = {};
};

extern "C" __global__ __launch_bounds__(tiling.threads(),
                                        tiling.resident) void convolve(const __grid_constant__ Operands operands,
                                                                       const __grid_constant__ Geometry geometry,
                                                                       const Buffers buffers) {
  const Block block;
  Unit unit;
  Corner corner(geometry, block.row);
  begin_kernel();
  Stage<Input1, true> x(operands, geometry, block);
  Stage<Input0, false> dy(operands, geometry, block);
  const auto request = [&] {
    x.request(corner);
    dy.request(corner);
    end_copies();
  };
  request();

  const u32 count = tiling.count(geometry);
#pragma unroll 1
  for (u32 index = block.row; index < count; index += block.rows) {
    await_copies<0>();
    const char* sources = x.receive(corner);
    const char* targets = dy.receive(corner);
    corner = Corner(geometry, index + block.rows);
    if (index + block.rows < count) request();
    __syncthreads();
    unit.add(sources, targets);
    __syncthreads();
  }
  unit.store(block, static_cast<f32*>(buffers.partials));
}

extern "C" __global__ void total(const __grid_constant__ Operands operands, const f32* partials, int rows,
                                 int columns) {
  add_rows<Output>(operands, partials, rows, columns);
}
