#include <cmath>

#include "ops/common.hpp"

namespace volute {

Tensor tensor(const void* values, std::size_t count, DType dtype, const Shape& shape, const TensorOptions& options) {
  require(std::cmp_equal(row_major(shape).shape.numel(), count), "tensor: {} values do not fill the shape {}", count,
          shape);
  const DType wanted = options.dtype.value_or(dtype);
  // Not every device has f64.
  if (dtype == DType::f64 && wanted != dtype)
    return runtime::upload(values, shape, dtype, Device()).to(wanted).to(options.device);
  return runtime::upload(values, shape, dtype, options.device).to(wanted);
}

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options) {
  return runtime::fill(value, row_major(shape), options.dtype.value_or(value.dtype()), options.device);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const TensorOptions& options) { return full(shape, 1.0, options); }

Tensor full_like(const Tensor& x, Scalar value) {
  return runtime::fill(value, dense(x.shape(), memory_order(layout_of(x))), x.dtype(), x.device());
}

Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(Scalar stop, const TensorOptions& options) { return arange(0, stop, 1, options); }

Tensor arange(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  const bool whole = !is_floating(promote(promote(start.dtype(), stop.dtype()), step.dtype()));
  double count = std::ceil((stop.real() - start.real()) / step.real());
  require(count > -1 && count < 0x1p53, "arange: steps of {} do not lead from {} to {}", step.real(), start.real(),
          stop.real());
  if (whole) count = std::ceil(static_cast<double>(stop.integer() - start.integer()) / step.real());
  const DType dtype = options.dtype.value_or(whole ? DType::i64 : DType::f32);
  const Tensor places = runtime::indices(row_major(static_cast<std::int64_t>(count)), options.device);
  if (start.real() == 0 && step.real() == 1) return places.to(dtype);
  return (whole ? places * step + start : fma(places, step, start, wide(dtype))).to(dtype);
}

Tensor linspace(double start, double stop, std::int64_t count, const TensorOptions& options) {
  require(count >= 0, "linspace: expected a count that is not negative, not {}", count);
  const DType dtype = options.dtype.value_or(DType::f32);
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  const Tensor places = arange(count, {.device = options.device});
  // Each half counts from its own end, so that both ends are exact.
  return where(places < (count + 1) / 2, fma(places, step, start, wide(dtype)),
               fma(places - (count - 1), step, stop, wide(dtype)))
      .to(dtype);
}

Tensor eye(std::int64_t size, const TensorOptions& options) {
  require(size >= 0, "eye: the size {} is negative", size);
  const Tensor places = arange(size, {.device = options.device});
  return (places.unsqueeze(1) == places).to(options.dtype.value_or(DType::f32));
}

}  // namespace volute
