#include "ops/common.hpp"

#include <algorithm>

namespace volute {

DType summed(DType dtype) {
  if (!is_floating(dtype)) return DType::i64;
  return Autocast::current() ? wide(dtype) : dtype;
}

void expect_floating(const char* op, const Tensor& x) {
  require(is_floating(x.dtype()), "{}: expected a floating tensor, not {}", op, x.dtype());
}

void expect_alike(const char* op, const Tensor& a, const Tensor& b) {
  require(is_floating(a.dtype()) && a.dtype() == b.dtype(),
          "{}: expected operands of one floating dtype, not {} and {}", op, a.dtype(), b.dtype());
  runtime::expect_one_device(op, a, b);
}

void expect_broadcast(const char* op, const char* name, const Tensor& x, const Shape& shape) {
  if (!x.defined()) return;
  require(broadcast_shapes(op, x.shape(), shape) == shape, "{}: the {} of shape {} does not broadcast to {}", op, name,
          x.shape(), shape);
}

Tensor autocast(const Tensor& x, const Layout* layout) {
  if (!x.defined()) return x;
  const bool casts = is_floating(x.dtype()) && x.dtype() != DType::f64;
  const DType dtype = casts ? Autocast::current().value_or(x.dtype()) : x.dtype();
  if (dtype == x.dtype() && (layout == nullptr || same_steps(layout_of(x), *layout))) return x;
  const auto convert = [&] { return layout != nullptr ? arranged(x, *layout, dtype) : x.to(dtype); };
  return autograd::tracks(x)
             ? convert()
             : runtime::derived(static_cast<std::uint64_t>(dtype) * 2 + (layout != nullptr ? 1 : 0), {x}, convert);
}

std::uint32_t axis_bits(const char* op, const Ints& axes, int rank) {
  std::uint32_t bits = axes.empty() ? (1U << rank) - 1 : 0;
  for (const std::int64_t axis : axes) {
    const std::uint32_t bit = 1U << wrap_axis(op, axis, std::max(rank, 1));
    require((bits & bit) == 0, "{}: the axes {} name one twice", op, axes);
    bits |= bit;
  }
  return bits;
}

std::int64_t row_length(const Shape& shape, std::uint32_t axes) {
  std::int64_t length = 1;
  for (int axis = 0; axis < shape.size(); ++axis) length *= (axes >> axis & 1U) != 0 ? shape[axis] : 1;
  return length;
}

Tensor along_axis(const Tensor& values, int axis, int rank) {
  Shape shape = Shape::filled(rank, 1);
  shape[axis] = values.numel();
  return values.reshape(shape);
}

Ints per_dimension(const char* op, const char* name, const Ints& values, int count, std::int64_t least) {
  constexpr std::int64_t most = (std::int64_t{1} << 31) - 1;
  require(values.size() == 1 || values.size() == count, "{}: the {} {} does not fit {} dimensions", op, name, values,
          count);
  require(std::ranges::min(values) >= least && std::ranges::max(values) <= most,
          "{}: the {} must be from {} to {}, not {}", op, name, least, most, values);
  return values.size() == count ? values : Ints::filled(count, values[0]);
}

int spatial_rank(const char* op, const Shape& shape) {
  require(shape.size() >= 3 && shape.size() <= 5, "{}: expected [N, C, ...] with 1 to 3 more axes, not the shape {}",
          op, shape);
  return shape.size() - 2;
}

}  // namespace volute
