// Reading and writing the elements of strided tensors.
#pragma once

#include <volute/backend/task.hpp>

#include <array>
#include <cstdint>

namespace tiny {

namespace backend = volute::backend;

using Index = std::array<std::int64_t, VL_MAX_RANK>;

/// Calls `visit` in row-major order, with every index along the axes whose bits are set. The others stay as given.
template <class Visit>
void for_each_index(const vl_tensor& tensor, std::uint32_t axes, Index index, const Visit& visit) {
  for (int axis = 0; axis >= 0;) {
    visit(index);
    for (axis = tensor.rank - 1; axis >= 0; --axis) {
      if ((axes >> axis & 1U) == 0) continue;
      if (++index[axis] < tensor.shape[axis]) break;
      index[axis] = 0;
    }
  }
}

inline std::int64_t offset_of(const vl_tensor& tensor, const Index& index) {
  std::int64_t offset = 0;
  for (int axis = 0; axis < tensor.rank; ++axis) offset += index[axis] * tensor.strides[axis];
  return offset;
}

template <class T>
T* elements(const vl_tensor& tensor, const vl_launch& launch) {
  return backend::address<T>(launch.bindings[tensor.slot]);
}

inline vl_scalar load(const vl_tensor& tensor, const vl_launch& launch, const Index& index) {
  const std::int64_t at = offset_of(tensor, index);
  if (tensor.dtype == VL_F32) return {.f = elements<float>(tensor, launch)[at]};
  if (tensor.dtype == VL_I64) return {.i = elements<std::int64_t>(tensor, launch)[at]};
  if (tensor.dtype == VL_I32) return {.i = elements<std::int32_t>(tensor, launch)[at]};
  return {.i = elements<std::uint8_t>(tensor, launch)[at]};
}

inline void store(const vl_tensor& tensor, const vl_launch& launch, const Index& index, vl_scalar value) {
  const std::int64_t at = offset_of(tensor, index);
  if (tensor.dtype == VL_F32) {
    elements<float>(tensor, launch)[at] = static_cast<float>(value.f);
  } else if (tensor.dtype == VL_I64) {
    elements<std::int64_t>(tensor, launch)[at] = value.i;
  } else if (tensor.dtype == VL_I32) {
    elements<std::int32_t>(tensor, launch)[at] = static_cast<std::int32_t>(value.i);
  } else {
    elements<std::uint8_t>(tensor, launch)[at] = static_cast<std::uint8_t>(value.i);
  }
}

}  // namespace tiny
