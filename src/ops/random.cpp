#include <volute/ops/random.hpp>
#include <volute/ops/reduce.hpp>

#include <numbers>

#include "core/hash.hpp"
#include "ops/common.hpp"

namespace volute {
namespace {

Layout like(const Tensor& x) { return dense(x.shape(), memory_order(layout_of(x))); }

// In f32 or f64.
Tensor uniform(const Layout& layout, DType dtype, const Device& device) {
  return map("rand", VL_UNIFORM, dtype,
             {runtime::indices(layout, device), Scalar(runtime::take_random(layout.shape.numel()))});
}

Tensor below_one(const Layout& layout, DType dtype, const Device& device) {
  require(is_floating(dtype), "rand: expected a floating dtype, not {}", dtype);
  Tensor values = uniform(layout, wide(dtype), device);
  if (dtype == wide(dtype)) return values;
  // Rounding to nearest could give 1.
  const double steps = dtype == DType::bf16 ? 256 : 2048;
  return multiply(floor(values * steps), 1 / steps, dtype);
}

// Box and Muller's transform.
Tensor normal(const Layout& layout, DType dtype, const Device& device) {
  require(is_floating(dtype), "randn: expected a floating dtype, not {}", dtype);
  const Tensor radius = sqrt(log(1 - uniform(layout, wide(dtype), device)) * -2);
  return multiply(radius, cos(uniform(layout, wide(dtype), device) * (2 * std::numbers::pi)), dtype);
}

// Draws for each index along the first `axes` axes.
Tensor drop(const char* op, const Tensor& x, double p, bool training, int axes) {
  require(p >= 0 && p <= 1, "{}: expected a probability from 0 to 1, not {}", op, p);
  require(x.rank() >= axes, "{}: expected at least {} axes, not the shape {}", op, axes, x.shape());
  if (!training || p == 0) return x;
  expect_floating(op, x);
  Shape shape = x.shape();
  std::fill(shape.begin() + axes, shape.end(), 1);
  const Tensor dropped = uniform(dense(shape, memory_order(layout_of(x))), DType::f32, x.device()) < p;
  const Tensor scale = map(op, VL_WHERE, wide(x.dtype()), {dropped, Literal{0}, Scalar(p < 1 ? 1 / (1 - p) : 0)});
  return multiply(x, scale, x.dtype());
}

}  // namespace

void seed(std::uint64_t value) { runtime::set_random_state(static_cast<std::int64_t>(Hash().add(value).value())); }

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return below_one(row_major(shape), options.dtype.value_or(DType::f32), options.device);
}
Tensor randn(const Shape& shape, const TensorOptions& options) {
  return normal(row_major(shape), options.dtype.value_or(DType::f32), options.device);
}
Tensor rand_like(const Tensor& x) { return below_one(like(x), x.dtype(), x.device()); }
Tensor randn_like(const Tensor& x) { return normal(like(x), x.dtype(), x.device()); }

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options) {
  std::int64_t range = 0;
  require(!__builtin_sub_overflow(high, low, &range) && range > 0 && range <= std::int64_t{1} << 53,
          "randint: expected from 1 to 2^53 integers, not those from {} up to {}", low, high);
  // Some devices have no f64, so 62 bits are put together from f32 draws.
  const auto bits = [&](int count) { return (rand(shape, {.device = options.device}) * (1 << count)).to(DType::i64); };
  Tensor number = bits(14);
  for (int part = 0; part < 2; ++part) number = number * (1 << 24) + bits(24);
  return (number - map("randint", VL_DIV, DType::i64, {number, Scalar(range)}) * range + low)
      .to(options.dtype.value_or(DType::i64));
}

Tensor randperm(std::int64_t count, const TensorOptions& options) {
  return argsort(randint(0, std::int64_t{1} << 53, count, {.device = options.device}))
      .to(options.dtype.value_or(DType::i64));
}

Tensor bernoulli(const Tensor& probability) {
  expect_floating("bernoulli", probability);
  return (uniform(like(probability), wide(probability.dtype()), probability.device()) < probability)
      .to(probability.dtype());
}

Tensor dropout(const Tensor& x, double p, bool training) { return drop("dropout", x, p, training, x.rank()); }
Tensor channel_dropout(const Tensor& x, double p, bool training) { return drop("channel_dropout", x, p, training, 2); }
Tensor stochastic_depth(const Tensor& x, double p, bool training) {
  return drop("stochastic_depth", x, p, training, 1);
}

}  // namespace volute
