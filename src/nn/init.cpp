#include <volute/nn/init.hpp>
#include <volute/ops.hpp>

#include <cmath>
#include <numbers>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::nn {

Parameter uniform_parameter(const Shape& shape, std::int64_t fan, DType dtype, const Device& device) {
  const double bound = fan > 0 ? 1 / std::sqrt(fan) : 0;
  return Parameter(
      runtime::arrange(fma(rand(shape, {wide(dtype), device}), 2 * bound, -bound), channels_last(shape), dtype));
}

namespace init {
namespace {

TensorOptions drawn_like(const Tensor& x) { return {wide(x.dtype()), x.device()}; }

double fan_of(const Buffer& cell, Fan mode) {
  Shape shape = cell.shape();
  require(shape.size() >= 2, "init: a fan needs at least 2 axes, not the shape {}", shape);
  shape[mode == Fan::in ? 0 : 1] = 1;
  return static_cast<double>(shape.numel());
}

double xavier(const Buffer& cell, double gain) {
  return gain * std::sqrt(2 / (fan_of(cell, Fan::in) + fan_of(cell, Fan::out)));
}
double kaiming(const Buffer& cell, double slope, Fan mode) {
  return std::sqrt(2 / ((1 + slope * slope) * fan_of(cell, mode)));
}

void uniform_with(const Buffer& cell, double deviation) {
  uniform(cell, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

}  // namespace

void copy(const Buffer& cell, const Tensor& values) { cell.assign(conformed(values, cell)); }
void constant(const Buffer& cell, double value) { cell.assign(full_like(cell, value)); }
void uniform(const Buffer& cell, double low, double high) {
  copy(cell, fma(rand(cell.shape(), drawn_like(cell)), high - low, low));
}
void normal(const Buffer& cell, double mean, double deviation) {
  copy(cell, fma(randn(cell.shape(), drawn_like(cell)), deviation, mean));
}

void trunc_normal(const Buffer& cell, double mean, double deviation, double low, double high) {
  const auto below = [&](double bound) { return std::erfc((mean - bound) / deviation / std::numbers::sqrt2) / 2; };
  require(below(high) - below(low) >= 0.01, "trunc_normal: under a hundredth of the draws fall between {} and {}", low,
          high);
  const auto draw = [&] { return fma(randn(cell.shape(), drawn_like(cell)), deviation, mean); };
  const auto outside = [&](const Tensor& x) { return (x < low) | (x > high); };
  Tensor values = draw();
  while (any(outside(values)).item<bool>()) values = where(outside(values), draw(), values);
  copy(cell, values);
}

void xavier_uniform(const Buffer& cell, double gain) { uniform_with(cell, xavier(cell, gain)); }
void xavier_normal(const Buffer& cell, double gain) { normal(cell, 0, xavier(cell, gain)); }
void kaiming_uniform(const Buffer& cell, double negative_slope, Fan mode) {
  uniform_with(cell, kaiming(cell, negative_slope, mode));
}
void kaiming_normal(const Buffer& cell, double negative_slope, Fan mode) {
  normal(cell, 0, kaiming(cell, negative_slope, mode));
}

}  // namespace init
}  // namespace volute::nn
