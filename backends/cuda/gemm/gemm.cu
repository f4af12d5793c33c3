// The product that tiling.cuh describes.
#include "gemm/loaders.cuh"

constexpr int stages = tiling.stages;
constexpr int sum_count = tiling.width / 2;
using Sums = f32[tiling.slabs][sum_count];

/// A block's tiles and steps, in order.
struct Cursor {
  int row;
  int k;
};

/// A warp's rows of the result. They go through shared memory, so that a thread writes whole chunks of the same
/// channels.
class Epilogue {
  static constexpr int row_step = 32 / tiling.out_chunks;
  static constexpr int passes = 16 / row_step;
  static constexpr int row_bytes = tiling.width * 2;
  // As many passes as registers can hold the operands of.
  static constexpr int batch =
      passes > 4 && (sizeof(Writer::Fetched) > 16 || tiling.threads() * tiling.resident > 384) ? 4 : passes;

 public:
  DEVICE Epilogue(const Operands& operands, const Sizes& sizes, const Buffers& buffers, const Column& column)
      : writer(operands, column.channel), sizes_(sizes), buffers_(buffers), column_(column) {}

  DEVICE void prefetch(int first) const {
    if (lane_ % tiling.out_chunks % 4 != 0 || !column_.there) return;
    UNROLL for (int i = 0; i < tiling.slabs * passes; ++i) {
      const int row = top(first, i / passes) + row_of(i % passes);
      if (row < sizes_.m) writer.prefetch(column_.place(sizes_, row));
    }
  }

  DEVICE void write(const Sums& sums, char* stage, int first) {
    char* own = stage + threadIdx.x / 32 * 16 * row_bytes;
    UNROLL for (int slab = 0; slab < tiling.slabs; ++slab) {
      const int rows = column_.there ? sizes_.m - top(first, slab) : 0;
      const auto place = [&](int pass) { return column_.place(sizes_, top(first, slab) + row_of(pass)); };
      UNROLL for (int start = 0; start < passes; start += batch) {
        Writer::Fetched fetched[batch];
        UNROLL for (int i = 0; i < batch; ++i) {
          if (row_of(start + i) < rows) fetched[i] = writer.fetch(place(start + i));
        }
        if (start == 0) put(sums[slab], own);
        UNROLL for (int i = 0; i < batch; ++i) {
          const int row = row_of(start + i);
          const Chunk values = Chunk::load(own + offset(row, lane_ % tiling.out_chunks));
          if (row < rows) writer.write(place(start + i), values, fetched[i]);
        }
      }
    }
  }

  DEVICE void write_sums(const Sums& sums, int first, int split) const {
    UNROLL for (int i = 0; i < tiling.slabs * sum_count; i += 2) {
      const int row = top(first, i / sum_count) + i / 2 % 2 * 8 + lane_ / 4;
      const int column = column_.first + i % sum_count / 4 * 8 + lane_ % 4 * 2;
      const f32* pair = &sums[i / sum_count][i % sum_count];
      if (row < sizes_.m && column < sizes_.n) {
        Pack<f32, 2>{pair[0], pair[1]}.store(buffers_.sums + (i64(split) * sizes_.m + row) * sizes_.n + column);
      }
    }
  }

  Writer writer;

 private:
  DEVICE int top(int first, int slab) const {
    return first + (threadIdx.x / 128 * tiling.slabs + slab) * 64 + threadIdx.x / 32 % 4 * 16;
  }
  DEVICE int row_of(int pass) const { return lane_ / tiling.out_chunks + pass * row_step; }
  static DEVICE int offset(int row, int chunk) { return row * row_bytes + ((chunk ^ row % 8) << 4); }

  DEVICE void put(const f32 (&sums)[sum_count], char* own) const {
    __syncwarp();
    UNROLL for (int j = 0; j < tiling.out_chunks; ++j) {
      Pack<T, 2> bias{};
      const int column = column_.first + j * chunk + lane_ % 4 * 2;
      if (tiling.biased && column < sizes_.n) bias = Pack<T, 2>::load(buffers_.bias + column);
      UNROLL for (int half = 0; half < 2; ++half) {
        const f32* pair = sums + 4 * j + 2 * half;
        const u32 word =
            tiling.biased ? pack_pair<T>(pair[0] + bias[0], pair[1] + bias[1]) : pack_pair<T>(pair[0], pair[1]);
        *reinterpret_cast<u32*>(own + offset(8 * half + lane_ / 4, j) + lane_ % 4 * 4) = word;
      }
    }
    __syncwarp();
  }

  const Sizes& sizes_;
  const Buffers& buffers_;
  const Column& column_;
  int lane_ = threadIdx.x % 32;
};

DEVICE void multiply_stage(Sums& sums, const char* stage, bool adding) {
  constexpr bool a_major = tiling.a.depth_major != 0;
  constexpr bool b_major = tiling.b.depth_major != 0;
  const u32 a = shared_address(stage) + threadIdx.x / 128 * tiling.slabs * slab_bytes;
  const u32 b = shared_address(stage) + tiling.height() * 128;
  begin_products();
  UNROLL for (int k = 0; k < tiling.depth; k += 16) {
    UNROLL for (int slab = 0; slab < tiling.slabs; ++slab) {
      multiply<T, a_major, b_major>(sums[slab], matrix_descriptor<a_major>(a + slab * slab_bytes, k),
                                    matrix_descriptor<b_major>(b, k), adding || k > 0);
    }
  }
  end_products();
}

extern "C" __global__ __launch_bounds__(tiling.threads(),
                                        tiling.resident) void product(const __grid_constant__ Operands operands,
                                                                      const __grid_constant__ Sizes sizes,
                                                                      const __grid_constant__ Buffers buffers) {
  char* const ring = shared + (-shared_address(shared) & 1023);
  const auto stage = [&](int slot) { return ring + slot * tiling.stage_bytes(); };
  constexpr int b_offset = tiling.height() * 128;

  const Column column(sizes);
  const int block_row = blockIdx.x / column.count;
  const int row_jump = sizes.block_rows * tiling.height();
  const int split = tiling.split ? blockIdx.y : 0;
  const int steps = (sizes.k + step_depth - 1) / step_depth;
  const int first_k = tiling.split ? int(i64(steps) * split / sizes.splits) * step_depth : 0;
  const int end_k = tiling.split ? int(i64(steps) * (split + 1) / sizes.splits) * step_depth : sizes.k;

  Choose<tiling.channels != 0, WindowLoader, MatrixLoader<0>> a(operands, sizes);
  MatrixLoader<1> b(operands, sizes);
  Cursor ahead{block_row * tiling.height(), first_k};
  a.enter(ahead.row);
  const auto copy_next = [&](int slot) {
    if (ahead.row < sizes.m) {
      a.copy(stage(slot), ahead.row, ahead.k);
      b.copy(stage(slot) + b_offset, column.first, ahead.k);
      ahead.k += step_depth;
      if (ahead.k >= end_k) {
        ahead = {ahead.row + row_jump, first_k};
        if (ahead.row < sizes.m) a.enter(ahead.row);
      }
    }
    end_copies();
  };

  begin_kernel();
#pragma unroll 1
  for (int slot = 0; slot < stages - 1; ++slot) copy_next(slot);
  Epilogue epilogue(operands, sizes, buffers, column);
  int slot = stages - 1;
#pragma unroll 1
  for (int row = block_row * tiling.height(); row < sizes.m; row += row_jump) {
    if constexpr (!tiling.split) epilogue.prefetch(row);
    Sums sums;  // Setting them would make the assembler wait after each matrix instruction.
    int k = first_k;
#pragma unroll 1
    do {
      const int spare = slot;
      slot = slot + 1 == stages ? 0 : slot + 1;
      if constexpr (!Input1::plain) b.finish<stages - 2>(stage(slot) + b_offset, column.first, k);
      a.finish<stages - 2>(stage(slot), row, k);
      publish_operands();
      await_products();
      __syncthreads();
      multiply_stage(sums, stage(slot), k > first_k);
      copy_next(spare);
    } while ((k += step_depth) < end_k);
    await_products();
    UNROLL for (auto& slab : sums) pin(slab);
    if constexpr (tiling.split) {
      epilogue.write_sums(sums, row, split);
    } else {
      __syncthreads();
      epilogue.write(sums, stage(slot), row);
    }
  }
  if constexpr (!tiling.split) {
    epilogue.writer.store_partials(shared, buffers.partials + i64(block_row) * sizes.n, tiling.out_chunks,
                                   column.there);
  }
}

/// Adds up the splits, in a fixed order. `ways` threads share each chunk.
extern "C" __global__ __launch_bounds__(256) void total(const __grid_constant__ Operands operands,
                                                        const __grid_constant__ Sizes sizes,
                                                        const __grid_constant__ Buffers buffers, int ways) {
  if constexpr (tiling.split) {
    using Wide = Pack<f32, chunk>;
    const Column column(sizes);
    const int way = threadIdx.x / tiling.out_chunks % ways;
    const int height = blockDim.x / tiling.out_chunks / ways;
    const int block_row = blockIdx.x / column.count;
    begin_kernel();
    Writer writer(operands, column.channel);
    const Chunk bias = tiling.biased ? Chunk::load(buffers.bias + column.channel) : Chunk{};
    for (int first = block_row * height; first < sizes.m; first += gridDim.x / column.count * height) {
      const int row = first + threadIdx.x / tiling.out_chunks / ways;
      const bool there = column.there && row < sizes.m;
      const Place place = column.place(sizes, row);
      Wide sum{};
      const auto add = [&](const Wide& other) { UNROLL for (int i = 0; i < chunk; ++i) sum.data[i] += other.data[i]; };
      Writer::Fetched fetched;
      if (there && way == 0) fetched = writer.fetch(place);
#pragma unroll 4
      for (int split = way; there && split < sizes.splits; split += ways) {
        add(Wide::load(buffers.sums + i64(split) * sizes.m * sizes.n + place.offset));
      }
      if (ways > 1) {
        Wide* const others = reinterpret_cast<Wide*>(shared) + threadIdx.x;
        __syncthreads();
        *others = sum;
        __syncthreads();
        for (int other = 1; way == 0 && other < ways; ++other) add(others[other * tiling.out_chunks]);
      }
      UNROLL for (int i = 0; i < chunk; ++i) sum.data[i] += bias[i];
      if (there && way == 0) writer.write(place, Chunk::of(sum.data), fetched);
    }
    writer.store_partials(shared, buffers.partials + i64(block_row) * sizes.n, tiling.out_chunks, column.there);
  }
}
