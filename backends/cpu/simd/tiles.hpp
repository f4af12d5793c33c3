// Copies rectangles of elements between tensors and the types that kernels compute in.
#pragma once

#include <volute/backend.h>

#include <cstddef>
#include <cstdint>

namespace volute::cpu {

using std::int64_t;

/// The dtype that holds another's values while they are worked on. A bool is an f32 that is 0 or 1.
constexpr vl_dtype working_dtype(vl_dtype dtype) {
  if (dtype == VL_I64 || dtype == VL_I32 || dtype == VL_U8) return VL_I64;
  return dtype == VL_F64 ? VL_F64 : VL_F32;
}

struct Extent {
  int64_t rows;
  int64_t columns;

  [[nodiscard]] int64_t count() const { return rows * columns; }
};

/// Where a rectangle lies in a tensor. The numbers count elements.
struct View {
  void* base;
  int64_t offset;
  int64_t row;
  int64_t column;

  template <class T>
  [[nodiscard]] T* start() const {
    return static_cast<T*>(base) + offset;
  }
};

/// The working side has contiguous rows, `stride` elements apart.
using Load = void (*)(const View& from, Extent extent, void* to, int64_t stride);
using Store = void (*)(const void* from, int64_t stride, Extent extent, const View& to);

struct Mover {
  Load load;
  Store store;
};

Mover mover_for(vl_dtype dtype);

}  // namespace volute::cpu
