// Functions of one element.
#include <numbers>

#include "ops/common.hpp"

namespace volute {
namespace {

enum class Reads : std::uint8_t { input, result };

// One instruction. Its gradient is rule(dy, x) or rule(dy, y), in f32 or better.
template <class Rule>
Tensor function(const char* op, vl_opcode opcode, const Tensor& x, Reads reads, Rule rule) {
  const Tensor y = map(op, opcode, floating(x.dtype()), {x});
  return History(op, y).wrt(
      x, [rule](const Tensor& dy, const Tensor& saved) { return rule(dy, wide(saved)); },
      reads == Reads::input ? x : y);
}

// A formula with f32 or better intermediates.
template <class Formula>
Tensor composite(const Tensor& x, Formula formula) {
  return formula(wide(x)).to(floating(x.dtype()));
}

// A function whose gradient is zero wherever it has one.
Tensor stepwise(const char* op, const Tensor& x, const Tensor& y) {
  return History(op, y.detach()).wrt(x, [](const Tensor& dy) { return zeros_like(dy); });
}

Tensor cosine_of(const Tensor& sine) { return sqrt((1 - sine) * (1 + sine)); }

}  // namespace

Tensor abs(const Tensor& x) {
  if (x.dtype() == DType::boolean) return x;
  return History("abs", map("abs", VL_ABS, x.dtype(), {x}))
      .wrt(x, [](const Tensor& dy, const Tensor& saved) { return dy * sign(saved); }, x);
}

Tensor sign(const Tensor& x) {
  return x.dtype() == DType::boolean ? x : stepwise("sign", x, subtract(x > 0, x < 0, x.dtype()));
}
Tensor square(const Tensor& x) { return x * x; }
Tensor floor(const Tensor& x) {
  return is_floating(x.dtype()) ? stepwise("floor", x, map("floor", VL_FLOOR, x.dtype(), {x})) : x;
}
Tensor round(const Tensor& x) {
  return is_floating(x.dtype()) ? stepwise("round", x, map("round", VL_ROUND, x.dtype(), {x})) : x;
}
Tensor ceil(const Tensor& x) { return is_floating(x.dtype()) ? -floor(-x) : x; }
Tensor trunc(const Tensor& x) { return is_floating(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : x; }
Tensor reciprocal(const Tensor& x) { return 1 / x; }

Tensor sqrt(const Tensor& x) {
  return function("sqrt", VL_SQRT, x, Reads::result, [](const Tensor& dy, const Tensor& y) { return dy / (y + y); });
}

Tensor rsqrt(const Tensor& x) {
  return function("rsqrt", VL_RSQRT, x, Reads::result,
                  [](const Tensor& dy, const Tensor& y) { return dy * (-0.5 * pow(y, 3)); });
}

Tensor exp(const Tensor& x) {
  return function("exp", VL_EXP, x, Reads::result, [](const Tensor& dy, const Tensor& y) { return dy * y; });
}

Tensor expm1(const Tensor& x) {
  return function("expm1", VL_EXPM1, x, Reads::result,
                  [](const Tensor& dy, const Tensor& y) { return fma(dy, y, dy); });
}

Tensor log(const Tensor& x) {
  return function("log", VL_LOG, x, Reads::input, [](const Tensor& dy, const Tensor& v) { return dy / v; });
}

Tensor log1p(const Tensor& x) {
  return function("log1p", VL_LOG1P, x, Reads::input, [](const Tensor& dy, const Tensor& v) { return dy / (1 + v); });
}

Tensor sin(const Tensor& x) {
  return function("sin", VL_SIN, x, Reads::input, [](const Tensor& dy, const Tensor& v) { return dy * cos(v); });
}

Tensor cos(const Tensor& x) {
  return function("cos", VL_COS, x, Reads::input, [](const Tensor& dy, const Tensor& v) { return dy * -sin(v); });
}

Tensor tanh(const Tensor& x) {
  return function("tanh", VL_TANH, x, Reads::result,
                  [](const Tensor& dy, const Tensor& y) { return dy * fma(-y, y, 1); });
}

Tensor erf(const Tensor& x) {
  return function("erf", VL_ERF, x, Reads::input,
                  [](const Tensor& dy, const Tensor& v) { return dy * (2 * std::numbers::inv_sqrtpi * exp(-v * v)); });
}

Tensor sigmoid(const Tensor& x) {
  return function("sigmoid", VL_SIGMOID, x, Reads::result,
                  [](const Tensor& dy, const Tensor& y) { return dy * (y * (1 - y)); });
}

Tensor log2(const Tensor& x) {
  return composite(x, [](const Tensor& v) { return log(v) / std::numbers::ln2; });
}
Tensor log10(const Tensor& x) {
  return composite(x, [](const Tensor& v) { return log(v) / std::numbers::ln10; });
}
Tensor tan(const Tensor& x) {
  return composite(x, [](const Tensor& v) { return sin(v) / cos(v); });
}
Tensor asin(const Tensor& x) {
  return composite(x, [](const Tensor& v) { return atan2(v, cosine_of(v)); });
}
Tensor acos(const Tensor& x) {
  return composite(x, [](const Tensor& v) { return atan2(cosine_of(v), v); });
}
Tensor atan(const Tensor& x) { return atan2(x, 1); }
// Half the argument keeps the exponentials finite wherever the result is.
Tensor sinh(const Tensor& x) {
  return composite(x, [](const Tensor& v) {
    const Tensor up = expm1(v * 0.5);
    const Tensor down = expm1(v * -0.5);
    return (up - down) * fma(up + down, 0.5, 1);
  });
}
Tensor cosh(const Tensor& x) {
  return composite(x, [](const Tensor& v) {
    const Tensor up = exp(v * 0.5);
    const Tensor down = exp(v * -0.5);
    return fma(up * 0.5, up, down * 0.5 * down);
  });
}

}  // namespace volute
