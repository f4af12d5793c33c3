#include <volute/ops/activation.hpp>
#include <volute/ops/join.hpp>

#include <numbers>

#include "ops/common.hpp"

namespace volute {
namespace {

// An activation from its formula and that of its slope, both in f32 or better. It saves only x.
template <class Formula, class Slope>
Tensor activation(const char* op, const Tensor& x, Formula formula, Slope slope) {
  expect_floating(op, x);
  return History(op, formula(wide(x.detach())).to(x.dtype()))
      .wrt(
          x, [slope](const Tensor& dy, const Tensor& saved) { return multiply(dy, slope(wide(saved)), dy.dtype()); },
          x);
}

Tensor at_most(const Tensor& x, double bound) { return map("le", VL_LE, x.dtype(), {x, Literal{bound}}); }
Tensor at_least(const Tensor& x, double bound) { return map("ge", VL_LE, x.dtype(), {Literal{bound}, x}); }

Tensor normal_distribution(const Tensor& x) { return fma(erf(x * (std::numbers::sqrt2 / 2)), 0.5, 0.5); }

Tensor scaled_elu(const char* op, const Tensor& x, double alpha, double scale) {
  return activation(
      op, x, [=](const Tensor& v) { return where(v > 0, v * scale, expm1(v) * (alpha * scale)); },
      [=](const Tensor& v) { return where(v > 0, scale, exp(minimum(v, 0)) * (alpha * scale)); });
}

}  // namespace

Tensor relu(const Tensor& x) {
  const Tensor y = map("relu", VL_MAXIMUM, x.dtype(), {x, Literal{0}});
  return History("relu", y).wrt(
      x, [](const Tensor& dy, const Tensor& saved) { return zero_where(at_most(saved, 0), dy); }, y);
}

Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }

Tensor hardtanh(const Tensor& x, double min, double max) {
  constexpr const char* op = "hardtanh";
  require(min <= max, "hardtanh: the bounds {} and {} are in the wrong order", min, max);
  const Tensor y = map(op, VL_MINIMUM, x.dtype(), {map(op, VL_MAXIMUM, x.dtype(), {x, Literal{min}}), Literal{max}});
  return History(op, y).wrt(
      x, [=](const Tensor& dy, const Tensor& v) { return zero_where(at_most(v, min) | at_least(v, max), dy); }, x);
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  expect_floating("leaky_relu", x);
  const auto bend = [negative_slope](const Tensor& values, const Tensor& signs) {
    return where(at_most(signs, 0), values * negative_slope, values);
  };
  const Tensor y = bend(x.detach(), x);
  // The result has x's signs, and the next layer saves it anyway.
  return History("leaky_relu", y).wrt(x, bend, negative_slope > 0 ? y : x);
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  const bool shared = weight.numel() == 1;
  require(shared || (weight.rank() == 1 && x.rank() >= 2 && weight.numel() == x.size(1)),
          "prelu: slopes of shape {} do not fit an input of shape {}", weight.shape(), x.shape());
  expect_floating("prelu", x);
  const Tensor slope = shared ? weight.reshape({}) : along_axis(weight, 1, x.rank());
  return where(x > 0, x, multiply(x, slope, wide(x.dtype())).to(x.dtype()));
}

Tensor elu(const Tensor& x, double alpha) { return scaled_elu("elu", x, alpha, 1); }
Tensor selu(const Tensor& x) { return scaled_elu("selu", x, 1.6732632423543772, 1.0507009873554805); }

Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  constexpr double density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  if (approximate == GeluApproximation::none) {
    return activation(
        "gelu", x, [](const Tensor& v) { return v * normal_distribution(v); },
        [](const Tensor& v) { return fma(v * density, exp(v * v * -0.5), normal_distribution(v)); });
  }
  // (1 + tanh(z)) / 2 is sigmoid(2z).
  constexpr double linear = 4 * density;
  constexpr double cubic = linear * 0.044715;
  const auto gate = [](const Tensor& v) { return sigmoid(v * fma(v * v, cubic, linear)); };
  return activation(
      "gelu", x, [=](const Tensor& v) { return v * gate(v); },
      [=](const Tensor& v) {
        const Tensor s = gate(v);
        return fma(v * (s * (1 - s)), fma(v * v, 3 * cubic, linear), s);
      });
}

Tensor silu(const Tensor& x) {
  return activation(
      "silu", x, [](const Tensor& v) { return v * sigmoid(v); },
      [](const Tensor& v) {
        const Tensor s = sigmoid(v);
        return s * fma(v, 1 - s, 1);
      });
}

Tensor mish(const Tensor& x) {
  return activation(
      "mish", x, [](const Tensor& v) { return v * tanh(softplus(v)); },
      [](const Tensor& v) {
        const Tensor t = tanh(softplus(v));
        return fma(v * sigmoid(v), fma(-t, t, 1), t);
      });
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
  return activation(
      "softplus", x, [=](const Tensor& v) { return where(v * beta > threshold, v, log1p(exp(v * beta)) / beta); },
      [=](const Tensor& v) { return where(v * beta > threshold, 1, sigmoid(v * beta)); });
}

Tensor log_sigmoid(const Tensor& x) {
  return activation(
      "log_sigmoid", x, [](const Tensor& v) { return minimum(v, 0) - log1p(exp(-abs(v))); },
      [](const Tensor& v) { return sigmoid(-v); });
}

Tensor hardsigmoid(const Tensor& x) {
  expect_floating("hardsigmoid", x);
  return multiply(relu6(wide(x) + 3), 1.0 / 6, x.dtype());
}

Tensor hardswish(const Tensor& x) {
  return activation(
      "hardswish", x, [](const Tensor& v) { return v * hardsigmoid(v); },
      [](const Tensor& v) { return zero_where(at_most(v, -3), where(at_least(v, 3), 1, fma(v, 1.0 / 3, 0.5))); });
}

Tensor glu(const Tensor& x, int axis) {
  const std::int64_t size = x.size(wrap_axis("glu", axis, x.rank()));
  require(size % 2 == 0, "glu: axis {} of the shape {} is odd", axis, x.shape());
  const std::vector<Tensor> halves = split(x, {size / 2, size / 2}, axis);
  return multiply(halves[0], sigmoid(wide(halves[1])), x.dtype());
}

}  // namespace volute
