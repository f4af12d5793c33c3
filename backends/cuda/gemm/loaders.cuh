// How the operands of a step reach a stage. A thread copies the same chunk of several rows.
#pragma once

#include "device/matrices.cuh"
#include "gemm/result.cuh"
#include "gemm/wgmma.cuh"

template <int Chunks, int Rows>
struct Share {
  static constexpr int row_step = tiling.threads() / Chunks;
  static constexpr int passes = (Rows + row_step - 1) / row_step;

  int first_row = threadIdx.x / Chunks;
  int column = threadIdx.x % Chunks * chunk;
  int offset = swizzled(first_row, threadIdx.x % Chunks);

  DEVICE bool has(int pass) const { return Rows % row_step == 0 || first_row + pass * row_step < Rows; }
  DEVICE int row(int pass) const { return first_row + pass * row_step; }
  DEVICE char* at(char* stage, int pass) const { return stage + offset + pass * row_step * 128; }
};

/// An operand that is a plain matrix, or the filter of a data gradient, whose rows are sorted by tap here.
template <int Index>
class MatrixLoader {
  using Input = Choose<Index == 0, Input0, Input1>;
  static constexpr Layout layout = Index == 0 ? tiling.a : tiling.b;
  static constexpr bool depth_major = layout.depth_major != 0;
  static constexpr int outer = Index == 0 ? tiling.height() : tiling.width;
  static constexpr int slabs = depth_major ? 1 : outer / 64;
  using Own = Share<layout.chunks, depth_major ? outer : tiling.depth>;

 public:
  DEVICE MatrixLoader(const Operands& operands, const Sizes& sizes) : operands_(operands), sizes_(sizes) {}

  DEVICE void enter(int /*first*/) {}

  DEVICE void copy(char* stage, int first, int k) const {
    const T* memory = Input::address(operands_);
    UNROLL for (int slab = 0; slab < slabs; ++slab) {
      for_each_chunk(first, k, slab, [&](int pass, int /*row*/, u32 offset, bool there) {
        copy_async<Chunk>(own_.at(stage + slab * slab_bytes, pass), memory + (there ? offset : 0), there);
      });
    }
  }

  /// Waits for this thread's chunks, and passes them through the input's loop.
  template <int Pending>
  DEVICE void finish(char* stage, int first, int k) const {
    if constexpr (Input::plain) {
      await_copies<Pending>();
    } else {
      UNROLL for (int slab = 0; slab < slabs; ++slab) {
        const int column = column_of(first, k, slab);
        const typename Input::template Reader<chunk> reader(operands_, column < columns() ? column : 0);
        await_copies<Pending>();
        Chunk chunks[Own::passes];
        UNROLL for (int pass = 0; pass < Own::passes; ++pass) {
          if (own_.has(pass)) chunks[pass] = Chunk::load(own_.at(stage + slab * slab_bytes, pass));
        }
        for_each_chunk(first, k, slab, [&](int pass, int row, u32 offset, bool there) {
          const int sample = there ? u32(row) / u32(sizes_.sample_rows[Index]) : 0;
          const Chunk result = reader.apply({offset, sample}, chunks[pass]);
          if (there) result.store(own_.at(stage + slab * slab_bytes, pass));
        });
      }
    }
  }

 private:
  DEVICE int outer_size() const { return Index == 0 ? sizes_.m : sizes_.n; }
  DEVICE int columns() const { return depth_major ? sizes_.k : outer_size(); }
  DEVICE int column_of(int first, int k, int slab) const { return (depth_major ? k : first + slab * 64) + own_.column; }

  template <class Visit>
  DEVICE void for_each_chunk(int first, int k, int slab, const Visit& visit) const {
    const int column = column_of(first, k, slab);
    const int rows = column >= columns() ? 0 : depth_major ? outer_size() : sizes_.k;
    UNROLL for (int pass = 0; pass < Own::passes; ++pass) {
      const int row = (depth_major ? first : k) + own_.row(pass);
      u32 stored = row;
      if constexpr (!depth_major && tiling.channels != 0)
        stored = stored % tiling.channels * tiling.taps() + stored / tiling.channels;
      if (own_.has(pass)) visit(pass, row, stored * sizes_.pitches[Index] + column, row < rows);
    }
  }

  const Operands& operands_;
  const Sizes& sizes_;
  Own own_;
};

template <int A>
constexpr int first_bit = (A > 0 ? tiling.axes[0].taps : 0) + (A > 1 ? tiling.axes[1].taps : 0);

/// Input 0 of a convolution: each row is a window, and zero where that lies outside the image.
class WindowLoader {
  using Own = Share<tiling.a.chunks, tiling.height()>;
  static constexpr int channels = tiling.channels != 0 ? tiling.channels : 1;

 public:
  DEVICE WindowLoader(const Operands& operands, const Sizes& sizes)
      : memory_(Input0::address(operands)), sizes_(sizes) {}

  DEVICE void enter(int first) {
    UNROLL for (int pass = 0; pass < Own::passes; ++pass) {
      u32 rest = first + own_.row(pass);
      const bool there = rest < sizes_.m;
      int corner = 0;
      int stride = 1;
      u32 inside = 0;
      const auto along = [&]<int A>() {
        constexpr Axis axis = tiling.axes[A];
        if constexpr (A >= tiling.first_axis) {
          const int at = rest % u32(sizes_.target[A]);
          rest /= u32(sizes_.target[A]);
          UNROLL for (int tap = 0; tap < axis.taps; ++tap) {
            inside |= u32(u32(axis.source(at, tap)) < u32(sizes_.source[A])) << first_bit<A> + tap;
          }
          corner += axis.source(at, 0) * stride;
          stride *= sizes_.source[A];
        } else {
          inside |= 1U << first_bit<A>;
        }
      };
      along.template operator()<2>();
      along.template operator()<1>();
      along.template operator()<0>();
      corners_[pass] = (corner + rest * stride) * channels;
      inside_[pass] = there ? inside : 0;
    }
  }

  DEVICE void copy(char* stage, int /*first*/, int k) const {
    const u32 place = k + own_.column;
    u32 rest = place / channels;
    u32 wanted = place < sizes_.k ? 0 : 1U << 31;
    int offset = place % channels;
    int stride = channels;
    const auto along = [&]<int A>() {
      constexpr Axis axis = tiling.axes[A];
      const int tap = rest % axis.taps;
      rest /= axis.taps;
      wanted |= 1U << first_bit<A> + tap;
      offset += (axis.transposed ? -tap : tap) * axis.dilation * stride;
      stride *= sizes_.source[A];
    };
    along.template operator()<2>();
    along.template operator()<1>();
    along.template operator()<0>();
    UNROLL for (int pass = 0; pass < Own::passes; ++pass) {
      const bool there = (~inside_[pass] & wanted) == 0;
      if (own_.has(pass))
        copy_async<Chunk>(own_.at(stage, pass), memory_ + (there ? corners_[pass] + offset : 0), there);
    }
  }

  template <int Pending>
  DEVICE void finish(char* /*stage*/, int /*first*/, int /*k*/) const {
    await_copies<Pending>();
  }

 private:
  const T* memory_;
  const Sizes& sizes_;
  Own own_;
  u32 corners_[Own::passes];  // They may wrap.
  u32 inside_[Own::passes];   // For each axis, a bit for each tap.
};
