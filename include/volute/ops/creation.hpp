// New tensors, from numbers or from host memory.
#pragma once

#include <volute/tensor.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

namespace volute {

/// A copy of `count` values of type `dtype` in host memory, in row-major order. They must fill `shape`, and keep their
/// dtype unless the options name another.
VOLUTE_API Tensor tensor(const void* values, std::size_t count, DType dtype, const Shape& shape,
                         const TensorOptions& options = {});

/// A copy of a vector's values, in row-major order.
template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, const TensorOptions& options = {}) {
  if constexpr (std::same_as<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return tensor(bytes.data(), bytes.size(), DType::boolean, shape, options);
  } else {
    return tensor(values.data(), values.size(), dtype_of<T>, shape, options);
  }
}

/// A copy of a vector's values, with one axis.
template <Element T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, Shape(values.size()));
}

/// A list's values, with one axis.
template <Element T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::vector<T>(values));
}

/// One value in every element. The dtype defaults to the value's: bool, i64 or f32. An empty shape gives a scalar.
VOLUTE_API Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// Zeros or ones, in f32 by default.
VOLUTE_API Tensor zeros(const Shape& shape, const TensorOptions& options = {});
VOLUTE_API Tensor ones(const Shape& shape, const TensorOptions& options = {});

/// These have the shape, dtype, device and memory order of x.
VOLUTE_API Tensor full_like(const Tensor& x, Scalar value);
VOLUTE_API Tensor zeros_like(const Tensor& x);
VOLUTE_API Tensor ones_like(const Tensor& x);

/// The numbers from `start`, or 0, up to but not including `stop`. The dtype defaults to i64 if all are integers.
VOLUTE_API Tensor arange(Scalar stop, const TensorOptions& options = {});
VOLUTE_API Tensor arange(Scalar start, Scalar stop, Scalar step = 1, const TensorOptions& options = {});
/// `count` evenly spaced numbers, with both ends included.
VOLUTE_API Tensor linspace(double start, double stop, std::int64_t count, const TensorOptions& options = {});
/// The identity matrix.
VOLUTE_API Tensor eye(std::int64_t size, const TensorOptions& options = {});

}  // namespace volute
