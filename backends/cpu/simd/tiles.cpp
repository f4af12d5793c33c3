#include "simd/tiles.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
HWY_INLINE void copy_rows(const From* from, int64_t from_row, Extent extent, To* to, int64_t to_row) {
  if (from_row == extent.columns && to_row == extent.columns) extent = {1, extent.count()};
  const int64_t whole = extent.columns / lanes * lanes;
  const int64_t tail = extent.columns - whole;
  for (int64_t r = 0; r < extent.rows; ++r, from += from_row, to += to_row) {
    for (int64_t c = 0; c < whole; c += lanes) write(read(from + c), to + c);
    if (tail > 0) write(read(from + whole, tail), to + whole, tail);
  }
}

template <class From, class To>
HWY_INLINE void copy_elements(const View& from, Extent extent, const View& to) {
  for (int64_t r = 0; r < extent.rows; ++r) {
    const From* HWY_RESTRICT source = from.start<From>() + r * from.row;
    To* HWY_RESTRICT target = to.start<To>() + r * to.row;
    const int64_t in = from.column;
    const int64_t out = to.column;
    if (in == 1 && out == 1) {
      for (int64_t c = 0; c < extent.columns; ++c) target[c] = hwy::ConvertScalarTo<To>(source[c]);
    } else if (in == 0 && out == 1) {
      std::fill_n(target, extent.columns, hwy::ConvertScalarTo<To>(*source));
    } else {
      for (int64_t c = 0; c < extent.columns; ++c) target[c * out] = hwy::ConvertScalarTo<To>(source[c * in]);
    }
  }
}

// At most a square of vectors, whose columns are contiguous in the source. Each round is a perfect shuffle.
template <class T>
HWY_INLINE void transpose(const T* from, int64_t column, Extent extent, float* to, int64_t stride) {
  Vector square[lanes];
  VOLUTE_UNROLL for (int64_t c = 0; c < lanes; ++c) {
    square[c] = c < extent.columns ? read(from + c * column, extent.rows) : all(0);
  }
  VOLUTE_UNROLL for (int64_t round = 1; round < lanes; round *= 2) {
    Vector next[lanes];
    VOLUTE_UNROLL for (int64_t i = 0; i < lanes / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(tag, square[i], square[i + lanes / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(tag, square[i], square[i + lanes / 2]);
    }
    VOLUTE_UNROLL for (int64_t i = 0; i < lanes; ++i) square[i] = next[i];
  }
  VOLUTE_UNROLL for (int64_t r = 0; r < lanes; ++r) {
    if (r < extent.rows) write(square[r], to + r * stride, extent.columns);
  }
}

// Each row has one value. Where rows follow each other, a vector covers several short ones, or spills into the next.
template <class T>
HWY_INLINE void spread_rows(const T* from, int64_t from_row, Extent extent, float* to, int64_t stride) {
  int64_t r = 0;
  if (stride == extent.columns && stride < lanes && from_row == 1) {
    const hn::RebindToSigned<Tag> integers;
    const Vector places = hn::Iota(tag, 0.5F);
    const Vector share = all(1 / static_cast<float>(stride));
    for (; r + lanes <= extent.rows; r += lanes) {
      const Vector values = read(from + r);
      for (int64_t i = 0; i < stride * lanes; i += lanes) {
        const auto rows = hn::ConvertInRangeTo(integers, hn::Mul(hn::Add(places, all(static_cast<float>(i))), share));
        write(hn::TableLookupLanes(values, hn::IndicesFromVec(tag, rows)), to + r * stride + i);
      }
    }
  }
  for (; r < extent.rows; ++r) {
    const Vector value = all(hwy::ConvertScalarTo<float>(from[r * from_row]));
    const int64_t room = stride == extent.columns ? (extent.rows - r) * stride : extent.columns;
    for (int64_t c = 0; c < extent.columns; c += lanes) write(value, to + r * stride + c, room - c);
  }
}

// Two to four planes whose elements take turns in memory, as a picture's colours do. A last vector overlaps the others.
void deinterleave(const float* from, int64_t planes, int64_t length, float* to, int64_t stride) {
  for (int64_t next = 0; next < length; next += lanes) {
    const int64_t i = std::min(next, length - lanes);
    Vector each[4]{all(0), all(0), all(0), all(0)};
    if (planes == 2) hn::LoadInterleaved2(tag, from + 2 * i, each[0], each[1]);
    if (planes == 3) hn::LoadInterleaved3(tag, from + 3 * i, each[0], each[1], each[2]);
    if (planes == 4) hn::LoadInterleaved4(tag, from + 4 * i, each[0], each[1], each[2], each[3]);
    VOLUTE_UNROLL for (int plane = 0; plane < 4; ++plane) {
      if (plane < planes) write(each[plane], to + plane * stride + i);
    }
  }
}

template <class T>
void interleave(const T* from, int64_t stride, int64_t planes, int64_t length, float* to) {
  for (int64_t next = 0; next < length; next += lanes) {
    const int64_t i = std::min(next, length - lanes);
    const auto at = [&](int plane) HWY_ATTR { return read(from + plane * stride + i); };
    if (planes == 2) hn::StoreInterleaved2(at(0), at(1), tag, to + 2 * i);
    if (planes == 3) hn::StoreInterleaved3(at(0), at(1), at(2), tag, to + 3 * i);
    if (planes == 4) hn::StoreInterleaved4(at(0), at(1), at(2), at(3), tag, to + 4 * i);
  }
}

template <class T>
void load_floats(const View& from, Extent extent, void* to, int64_t stride) {
  const T* source = from.start<T>();
  auto* target = static_cast<float*>(to);
  if (from.column == 1) return copy_rows(source, from.row, extent, target, stride);
  if (from.column == -1 && extent.columns >= lanes) {
    for (int64_t r = 0; r < extent.rows; ++r) {
      for (int64_t c = 0; c < extent.columns; c += lanes) {
        const int64_t first = std::min(c, extent.columns - lanes);
        write(hn::Reverse(tag, read(source + r * from.row - first - (lanes - 1))), target + r * stride + first);
      }
    }
    return;
  }
  if (from.column == 0) return spread_rows(source, from.row, extent, target, stride);
  if (from.row == 1 && stride == extent.columns && stride >= 2 && stride <= 4 && extent.rows >= lanes)
    return interleave(source, from.column, extent.columns, extent.rows, target);
  if constexpr (std::is_same_v<T, float>) {
    if (from.row == 1 && from.column == extent.rows && extent.rows <= 4 && extent.columns >= lanes)
      return deinterleave(source, extent.rows, extent.columns, target, stride);
  }
  if (from.row != 1 || extent.rows < 3) return copy_elements<T, float>(from, extent, {to, 0, stride, 1});
  for (int64_t c = 0; c < extent.columns; c += lanes) {
    for (int64_t r = 0; r < extent.rows; r += lanes) {
      const Extent left{extent.rows - r, extent.columns - c};
      const T* corner = source + c * from.column + r;
      if (left.rows >= lanes && left.columns >= lanes) {
        transpose(corner, from.column, {lanes, lanes}, target + r * stride + c, stride);
      } else {
        transpose(corner, from.column, left, target + r * stride + c, stride);
      }
    }
  }
}

template <class T, class Working>
void load_others(const View& from, Extent extent, void* to, int64_t stride) {
  copy_elements<T, Working>(from, extent, {to, 0, stride, 1});
}

template <class T, class Working>
void store_others(const void* from, int64_t stride, Extent extent, const View& to) {
  copy_elements<Working, T>({const_cast<void*>(from), 0, stride, 1}, extent, to);
}

template <class T>
void store_floats(const void* from, int64_t stride, Extent extent, const View& to) {
  if (to.column != 1) return store_others<T, float>(from, stride, extent, to);
  copy_rows(static_cast<const float*>(from), stride, extent, to.start<T>(), to.row);
}

template <class T>
constexpr Mover floats{load_floats<T>, store_floats<T>};
template <class T, class Working>
constexpr Mover others{load_others<T, Working>, store_others<T, Working>};

}  // namespace

Mover select_mover(vl_dtype dtype) {
  constexpr Mover by_dtype[]{floats<float>,
                             floats<hwy::bfloat16_t>,
                             floats<hwy::float16_t>,
                             others<double, double>,
                             others<int64_t, int64_t>,
                             others<std::int32_t, int64_t>,
                             others<std::uint8_t, int64_t>,
                             others<std::uint8_t, float>};
  return by_dtype[dtype];
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_mover);
Mover mover_for(vl_dtype dtype) { return HWY_DYNAMIC_DISPATCH(select_mover)(dtype); }

}  // namespace volute::cpu
#endif
