#include <volute/ops/join.hpp>
#include <volute/ops/reduce.hpp>

#include <cmath>
#include <limits>

#include "ops/common.hpp"

namespace volute {
namespace {

using runtime::reduce;

// Drops the reduced axes, unless they are to be kept.
Tensor finish(const Tensor& y, std::uint32_t axes, bool keepdim) {
  Shape shape = y.shape();
  for (int axis = shape.size() - 1; axis >= 0 && !keepdim; --axis) {
    if ((axes >> axis & 1U) != 0) shape.erase(axis);
  }
  return y.reshape(shape);
}

void expect_elements(const char* op, const Tensor& x, std::uint32_t axes) {
  require(row_length(x.shape(), axes) > 0, "{}: the shape {} has no elements along a reduced axis", op, x.shape());
}

// Equal elements share the gradient.
Tensor extreme(const char* op, vl_opcode opcode, const Tensor& x, const Ints& axes, bool keepdim) {
  const std::uint32_t bits = axis_bits(op, axes, x.rank());
  expect_elements(op, x, bits);
  const Tensor y = reduce(opcode, x, bits, x.dtype());
  const auto rule = [bits](const Tensor& dy, const Tensor& input, const Tensor& result) {
    const Tensor wins = (input == result) | isnan(input);
    return where(wins, dy / sum_over(wins, bits, wide(dy.dtype())), 0);
  };
  return finish(History(op, y).wrt(x, rule, x, y), bits, keepdim);
}

Tensor test(const char* op, bool every, const Tensor& x, const Ints& axes, bool keepdim) {
  const std::uint32_t bits = axis_bits(op, axes, x.rank());
  const Tensor empty = x.numel() == 0 ? reduce(every ? VL_PROD : VL_SUM, x, bits, DType::boolean) : Tensor();
  return finish(empty.defined() ? empty : reduce(every ? VL_MIN : VL_MAX, x, bits, DType::boolean), bits, keepdim);
}

// x less the greatest of each row, and the sum of the exponentials of that. Neither has history.
std::pair<Tensor, Tensor> shifted(const Tensor& x, std::uint32_t axes) {
  const DType dtype = wide(x.dtype());
  const Tensor values = map("softmax", VL_SUB, dtype, {x, reduce(VL_MAX, x, axes, dtype)});
  return {values, sum_over(exp(values), axes, dtype)};
}

Sorted ordered(const char* op, const Tensor& x, int axis, bool descending, std::optional<std::int64_t> count) {
  const Tensor lines = x.rank() == 0 ? x.reshape(1) : x;
  axis = wrap_axis(op, axis, lines.rank());
  const std::int64_t kept = count.value_or(lines.size(axis));
  require(kept >= 0 && kept <= lines.size(axis), "{}: {} elements cannot be taken along axis {} of the shape {}", op,
          kept, axis, x.shape());
  const Tensor places = runtime::argsort(lines, axis, descending, kept);
  if (x.rank() == 0) return {x, places.reshape({})};
  return {gather_clamped(x, axis, places), places};
}

}  // namespace

Tensor sum_over(const Tensor& x, std::uint32_t axes, DType dtype) {
  if (!autograd::tracks(x)) return reduce(VL_SUM, x, axes, dtype);
  return History("sum", reduce(VL_SUM, x, axes, dtype)).wrt(x, [shape = x.shape(), own = x.dtype()](const Tensor& dy) {
    return dy.to(own).expand(shape);
  });
}

Tensor mean_over(const Tensor& x, std::uint32_t axes, DType dtype) {
  return History("mean", reduce(VL_MEAN, x, axes, dtype))
      .wrt(x, [axes, shape = x.shape(), own = x.dtype()](const Tensor& dy) {
        return multiply(dy, 1 / std::max(static_cast<double>(row_length(shape, axes)), 1.0), own).expand(shape);
      });
}

Tensor variance_over(const Tensor& x, std::uint32_t axes, DType dtype) {
  const auto rule = [axes](const Tensor& dy, const Tensor& input) {
    const Tensor centred = input - mean_over(input, axes, wide(input.dtype()));
    return centred * (dy * (2 / static_cast<double>(row_length(input.shape(), axes))));
  };
  return History("var", reduce(VL_VARIANCE, x, axes, dtype)).wrt(x, rule, x);
}

Tensor Tensor::sum(const Ints& axes, bool keepdim) const {
  const std::uint32_t bits = axis_bits("sum", axes, rank());
  return finish(sum_over(*this, bits, summed(dtype())), bits, keepdim);
}

Tensor Tensor::mean(const Ints& axes, bool keepdim) const {
  const std::uint32_t bits = axis_bits("mean", axes, rank());
  return finish(mean_over(*this, bits, floating(dtype())), bits, keepdim);
}

Tensor Tensor::max(const Ints& axes, bool keepdim) const { return extreme("max", VL_MAX, *this, axes, keepdim); }
Tensor Tensor::min(const Ints& axes, bool keepdim) const { return extreme("min", VL_MIN, *this, axes, keepdim); }

Tensor Tensor::argmax(std::optional<int> axis, bool keepdim) const {
  if (!axis) return detach().flatten().argmax(0).reshape(Shape::filled(keepdim ? rank() : 0, 1));
  const std::uint32_t bits = axis_bits("argmax", *axis, rank());
  expect_elements("argmax", *this, bits);
  return finish(reduce(VL_ARGMAX, *this, bits, DType::i64), bits, keepdim);
}

Tensor argmin(const Tensor& x, std::optional<int> axis, bool keepdim) {
  // -1 - x reverses the order of integers without overflow.
  return (is_floating(x.dtype()) ? -x.detach() : subtract(-1, x, DType::i64)).argmax(axis, keepdim);
}

Tensor prod(const Tensor& x, const Ints& axes, bool keepdim) {
  const std::uint32_t bits = axis_bits("prod", axes, x.rank());
  const auto rule = [bits, axes](const Tensor& dy, const Tensor& input) {
    const Tensor is_zero = input == 0;
    const Tensor others = where(is_zero, 1, wide(input));
    const Tensor other_zeros = sum_over(is_zero, bits, DType::i64) - is_zero;
    // One other zero stays in the product as a factor, since the second derivative depends on it.
    const Tensor own_zero = zero_where(~is_zero, input);
    const Tensor factor = where(other_zeros == 0, 1, sum_over(own_zero, bits, others.dtype()) - own_zero);
    return zero_where(other_zeros > 1, dy * prod(others, axes, true) / others * factor);
  };
  return finish(History("prod", reduce(VL_PROD, x, bits, summed(x.dtype()))).wrt(x, rule, x), bits, keepdim);
}

Tensor any(const Tensor& x, const Ints& axes, bool keepdim) { return test("any", false, x, axes, keepdim); }
Tensor all(const Tensor& x, const Ints& axes, bool keepdim) { return test("all", true, x, axes, keepdim); }

Tensor var(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
  expect_floating("var", x);
  const std::uint32_t bits = axis_bits("var", axes, x.rank());
  const auto count = static_cast<double>(row_length(x.shape(), bits));
  const double unbiasing = count / std::max(count - options.correction, 0.0);
  return finish(multiply(variance_over(x, bits, wide(x.dtype())), unbiasing, x.dtype()), bits, options.keepdim);
}

Tensor stddev(const Tensor& x, const Ints& axes, const VarianceOptions& options) {
  expect_floating("stddev", x);
  const Tensor variance = var(wide(x), axes, options);
  const Tensor flat = variance == 0;
  return zero_where(flat, sqrt(where(flat, 1, variance))).to(x.dtype());
}

Tensor norm(const Tensor& x, double p, const Ints& axes, bool keepdim) {
  expect_floating("norm", x);
  require(p > 0, "norm: expected a positive order, not {}", p);
  if (std::isinf(p)) return abs(x).max(axes, keepdim);
  if (p == 1) return abs(x).sum(axes, keepdim);
  const Tensor total = (p == 2 ? multiply(x, x, wide(x.dtype())) : pow(abs(wide(x)), p)).sum(axes, keepdim);
  // The root's slope at zero is infinite, and the norm's gradient is taken as zero.
  const Tensor flat = total == 0;
  return zero_where(flat, pow(where(flat, 1, total), 1 / p)).to(summed(x.dtype()));
}

Tensor logsumexp(const Tensor& x, const Ints& axes, bool keepdim) {
  const std::uint32_t bits = axis_bits("logsumexp", axes, x.rank());
  const DType dtype = wide(x.dtype());
  const Tensor greatest = reduce(x.numel() > 0 ? VL_MAX : VL_SUM, x, bits, dtype);
  const Tensor shift = zero_where(isinf(greatest), greatest);
  const Tensor y = add(log(sum_over(exp(subtract(x.detach(), shift, dtype)), bits, dtype)), shift, dtype);
  const auto rule = [](const Tensor& dy, const Tensor& input, const Tensor& result) {
    return dy * exp(subtract(input, result, result.dtype()));
  };
  return finish(Tensor(History("logsumexp", y).wrt(x, rule, x, y)).to(summed(floating(x.dtype()))), bits, keepdim);
}

Tensor softmax(const Tensor& x, int axis) {
  expect_floating("softmax", x);
  const std::uint32_t bits = axis_bits("softmax", axis, x.rank());
  const auto [values, total] = shifted(x, bits);
  const Tensor y = multiply(exp(values), 1 / total, summed(x.dtype()));
  const auto rule = [bits](const Tensor& dy, const Tensor& result) {
    const DType dtype = wide(dy.dtype());
    return multiply(result, subtract(dy, sum_over(multiply(dy, result, dtype), bits, dtype), dtype), dy.dtype());
  };
  return History("softmax", y).wrt(x, rule, y);
}

Tensor log_softmax(const Tensor& x, int axis) {
  expect_floating("log_softmax", x);
  const std::uint32_t bits = axis_bits("log_softmax", axis, x.rank());
  const auto [values, total] = shifted(x, bits);
  const Tensor y = subtract(values, log(total), summed(x.dtype()));
  const auto rule = [bits](const Tensor& dy, const Tensor& result) {
    return fma(exp(wide(result)), -sum_over(dy, bits, wide(dy.dtype())), dy, dy.dtype());
  };
  return History("log_softmax", y).wrt(x, rule, y);
}

Tensor cumsum(const Tensor& x, int axis) {
  Tensor values = x.to(summed(x.dtype()));
  axis = wrap_axis("cumsum", axis, std::max(x.rank(), 1));
  if (x.rank() == 0) return values;
  return History("cumsum", runtime::cumsum(values, axis)).wrt(values, [axis](const Tensor& dy) {
    return flip(cumsum(flip(dy, axis), axis), axis);
  });
}

Sorted sort(const Tensor& x, int axis, bool descending) { return ordered("sort", x, axis, descending, {}); }
Tensor argsort(const Tensor& x, int axis, bool descending) {
  return ordered("argsort", x.detach(), axis, descending, {}).indices;
}
Sorted topk(const Tensor& x, std::int64_t k, int axis, bool largest) { return ordered("topk", x, axis, largest, k); }

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol) {
  const NoGrad no_grad;
  // Integers are subtracted before they are rounded, so that large neighbours differ.
  const bool whole = !is_floating(a.dtype()) && !is_floating(b.dtype());
  const Tensor gap = abs(whole ? wide(subtract(a, b, DType::i64)) : wide(a) - wide(b));
  return all((a == b) | (isfinite(gap) & (gap <= fma(abs(wide(b)), rtol, atol)))).item<bool>();
}

}  // namespace volute
