// Reading, rounding and writing the elements of a launch's tensors.
#pragma once

#include <volute/backend/task.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

namespace volute::reference {

using std::int64_t;

/// A number of any dtype, held exactly: floating ones in f, integers and bools in i.
using Value = vl_scalar;

inline std::uint16_t to_bf16(float x) {
  if (std::isnan(x)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

inline float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

/// Rounds or wraps a value to a dtype. The 16-bit types round by way of f32, in which they compute.
inline Value narrow(Value x, vl_dtype dtype) {
  switch (dtype) {
    case VL_F32:
      return {.f = static_cast<float>(x.f)};
    case VL_BF16:
      return {.f = from_bf16(to_bf16(static_cast<float>(x.f)))};
    case VL_F16:
      return {.f = static_cast<float>(static_cast<_Float16>(static_cast<float>(x.f)))};
    case VL_I32:
      return {.i = static_cast<std::int32_t>(x.i)};
    case VL_U8:
      return {.i = static_cast<std::uint8_t>(x.i)};
    case VL_BOOL:
      return {.i = x.i != 0};
    default:
      return x;
  }
}

/// A tensor's memory in one launch. Offsets count elements.
class Elements {
 public:
  Elements(const vl_tensor& tensor, const vl_launch& launch)
      : dtype_(tensor.dtype),
        count_(backend::element_count(tensor)),
        data_(backend::address(launch.bindings[tensor.slot])) {}

  [[nodiscard]] Value get(int64_t offset) const {
    switch (dtype_) {
      case VL_F32:
        return {.f = at<float>(offset)};
      case VL_BF16:
        return {.f = from_bf16(at<std::uint16_t>(offset))};
      case VL_F16:
        return {.f = static_cast<float>(at<_Float16>(offset))};
      case VL_F64:
        return {.f = at<double>(offset)};
      case VL_I64:
        return {.i = at<int64_t>(offset)};
      case VL_I32:
        return {.i = at<std::int32_t>(offset)};
      default:
        return {.i = at<std::uint8_t>(offset)};
    }
  }

  void set(int64_t offset, Value x) const {
    switch (dtype_) {
      case VL_F32:
        at<float>(offset) = static_cast<float>(x.f);
        break;
      case VL_BF16:
        at<std::uint16_t>(offset) = to_bf16(static_cast<float>(x.f));
        break;
      case VL_F16:
        at<_Float16>(offset) = static_cast<_Float16>(static_cast<float>(x.f));
        break;
      case VL_F64:
        at<double>(offset) = x.f;
        break;
      case VL_I64:
        at<int64_t>(offset) = x.i;
        break;
      case VL_I32:
        at<std::int32_t>(offset) = static_cast<std::int32_t>(x.i);
        break;
      default:
        at<std::uint8_t>(offset) = static_cast<std::uint8_t>(narrow(x, dtype_).i);
    }
  }

  /// All of a dense tensor, in memory order.
  [[nodiscard]] std::vector<double> read() const {
    std::vector<double> values(count_);
    for (int64_t i = 0; i < count_; ++i) {
      values[i] = backend::is_floating(dtype_) ? get(i).f : static_cast<double>(get(i).i);
    }
    return values;
  }

  void write(const std::vector<double>& values) const {
    for (int64_t i = 0; i < count_; ++i) {
      set(i, backend::is_floating(dtype_) ? Value{.f = values[i]} : Value{.i = static_cast<int64_t>(values[i])});
    }
  }

 private:
  template <class T>
  [[nodiscard]] T& at(int64_t offset) const {
    return reinterpret_cast<T*>(data_)[offset];
  }

  vl_dtype dtype_;
  int64_t count_;
  std::byte* data_;
};

/// How many indices the axes whose bits are set have between them.
inline int64_t count_along(const vl_tensor& tensor, std::uint32_t axes) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= (axes >> axis & 1) != 0 ? tensor.shape[axis] : 1;
  return count;
}

/// The offset of the element at a row-major place among the axes whose bits are set, and at 0 along the others.
inline int64_t offset_along(const vl_tensor& tensor, std::uint32_t axes, int64_t place) {
  int64_t offset = 0;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if ((axes >> axis & 1) == 0) continue;
    offset += place % tensor.shape[axis] * tensor.strides[axis];
    place /= tensor.shape[axis];
  }
  return offset;
}

/// Whether a comes after b in ascending order, where NaN is greatest.
inline bool is_greater(Value a, Value b, bool floating) {
  return floating ? a.f > b.f || (std::isnan(a.f) && !std::isnan(b.f)) : a.i > b.i;
}

}  // namespace volute::reference
