// Elementwise ops of several operands: arithmetic, choices, comparisons and logic.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/common.hpp"

namespace volute {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Tensors with axes rank above those without, and those above numbers. A lower rank counts only if it is of a higher
// kind.
template <class... Operands>
DType result_type(const char* op, const Operands&... operands) {
  std::array<std::optional<DType>, 3> ranks;
  for (const Operand* operand : {&operands...}) {
    const DType dtype = operand->number() ? operand->number()->dtype() : operand->tensor().dtype();
    std::optional<DType>& rank = ranks[operand->number() ? 2 : static_cast<int>(operand->tensor().rank() == 0)];
    rank = rank ? promote(*rank, dtype) : dtype;
  }
  require(op == nullptr || ranks[0] || ranks[1], "{}: at least one operand must be a tensor", op);
  const auto kind = [](DType dtype) { return is_floating(dtype) ? 2 : static_cast<int>(dtype != DType::boolean); };
  std::optional<DType> result;
  for (const std::optional<DType>& rank : ranks) {
    if (rank && (!result || kind(*rank) > kind(*result))) result = rank;
  }
  return *result;
}

DType numeric(const char* op, DType dtype) {
  require(dtype != DType::boolean, "{}: expected numbers, not bools; use logic, or convert them first", op);
  return dtype;
}

// Rules capture no tensor, so this carries a number, and the tensor in its place is saved.
struct Kept {
  Kept(const Operand& operand) : number(operand.number()) {}
  Operand operator()(const Tensor& saved) const { return number ? Operand(*number) : Operand(saved); }
  std::optional<Scalar> number;
};

const auto unchanged = [](const Tensor& dy) { return dy; };

auto times(const Operand& other) {
  return [kept = Kept(other)](const Tensor& dy, const Tensor& saved) { return dy * kept(saved); };
}

Tensor compare(const char* op, vl_opcode opcode, const Operand& a, const Operand& b) {
  return map(op, opcode, result_type(op, a, b), {a, b});
}

Tensor extreme(const char* op, vl_opcode opcode, const Operand& a, const Operand& b) {
  const auto rule = [&](const Operand& other) {
    return [opcode, kept = Kept(other)](const Tensor& dy, const Tensor& own, const Tensor& saved) {
      return zero_where(opcode == VL_MAXIMUM ? own < kept(saved) : own > kept(saved),
                        where(own == kept(saved), dy * 0.5, dy));
    };
  };
  return History(op, map(op, opcode, result_type(op, a, b), {a, b}))
      .wrt(a.tensor(), rule(b), a.tensor(), b.tensor())
      .wrt(b.tensor(), rule(a), b.tensor(), a.tensor());
}

Tensor triangle(const char* op, const Tensor& x, std::int64_t diagonal, bool lower) {
  require(x.rank() >= 2, "{}: expected at least 2 axes, not the shape {}", op, x.shape());
  const TensorOptions options{.device = x.device()};
  const Tensor above = arange(x.size(-1), options) - arange(x.size(-2), options).unsqueeze(1);
  return zero_where(lower ? above > diagonal : above < diagonal, x);
}

Tensor expect_bool(const char* op, const Tensor& x) {
  require(x.dtype() == DType::boolean, "{}: expected a bool tensor, not {}", op, x.dtype());
  return x;
}

// a - quotient * b, where no times an infinite b is nothing.
Tensor left_over(const Operand& a, const Operand& b, const Tensor& quotient) {
  if (!is_floating(quotient.dtype())) return fma(-quotient, b, a);
  return fma(-quotient, where(quotient == 0, zeros_like(quotient), b), a);
}

}  // namespace

Tensor add(const Operand& a, const Operand& b, DType dtype) {
  return History("add", map("add", dtype == DType::boolean ? VL_MAXIMUM : VL_ADD, dtype, {a, b}))
      .wrt(a.tensor(), unchanged)
      .wrt(b.tensor(), unchanged);
}

Tensor subtract(const Operand& a, const Operand& b, DType dtype) {
  return History("sub", map("sub", VL_SUB, numeric("sub", dtype), {a, b}))
      .wrt(a.tensor(), unchanged)
      .wrt(b.tensor(), [](const Tensor& dy) { return -dy; });
}

Tensor multiply(const Operand& a, const Operand& b, DType dtype) {
  return History("mul", map("mul", dtype == DType::boolean ? VL_MINIMUM : VL_MUL, dtype, {a, b}))
      .wrt(a.tensor(), times(b), b.tensor())
      .wrt(b.tensor(), times(a), a.tensor());
}

Tensor fma(const Operand& a, const Operand& b, const Operand& c, DType dtype) {
  return History("fma", map("fma", VL_FMA, dtype, {a, b, c}))
      .wrt(a.tensor(), times(b), b.tensor())
      .wrt(b.tensor(), times(a), a.tensor())
      .wrt(c.tensor(), unchanged);
}

Tensor operator+(const Operand& a, const Operand& b) { return add(a, b, result_type("add", a, b)); }
Tensor operator-(const Operand& a, const Operand& b) { return subtract(a, b, result_type("sub", a, b)); }
Tensor operator*(const Operand& a, const Operand& b) { return multiply(a, b, result_type("mul", a, b)); }

Tensor operator/(const Operand& a, const Operand& b) {
  const Tensor y = map("div", VL_DIV, floating(result_type("div", a, b)), {a, b});
  return History("div", y)
      .wrt(
          a.tensor(), [kept = Kept(b)](const Tensor& dy, const Tensor& divisor) { return dy / kept(divisor); },
          b.tensor())
      .wrt(
          b.tensor(),
          [](const Tensor& dy, const Tensor& quotient, const Tensor& divisor) { return -dy * (quotient / divisor); }, y,
          b.tensor());
}

Tensor operator-(const Tensor& x) {
  return History("neg", map("neg", VL_NEG, numeric("neg", x.dtype()), {x})).wrt(x, [](const Tensor& dy) {
    return -dy;
  });
}

Tensor& Tensor::operator+=(const Operand& other) & { return *this = *this + other; }
Tensor& Tensor::operator-=(const Operand& other) & { return *this = *this - other; }
Tensor& Tensor::operator*=(const Operand& other) & { return *this = *this * other; }
Tensor& Tensor::operator/=(const Operand& other) & { return *this = *this / other; }

Tensor fma(const Operand& a, const Operand& b, const Operand& c) {
  const DType dtype = result_type("fma", a, b, c);
  return is_floating(dtype) ? fma(a, b, c, dtype) : a * b + c;
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  const DType dtype = floating(result_type("lerp", Operand(start), Operand(end), weight));
  return fma(subtract(end, start, wide(dtype)), weight, start, dtype);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const DType dtype = numeric("pow", result_type("pow", base, exponent));
  const Tensor& x = base.tensor();
  const double power = exponent.number() ? exponent.number()->real() : NAN;
  if (!is_floating(dtype)) {
    require(power >= 0, "pow: an integer tensor takes only a plain exponent that is not negative");
    Tensor result = ones_like(x).to(dtype);
    Tensor factor = x;
    for (std::int64_t bits = exponent.number()->integer(); bits > 0; bits /= 2, factor *= factor) {
      if (bits % 2 == 1) result *= factor;
    }
    return result;
  }
  if (power == 2) return multiply(x, x, dtype);
  if (power == 3) return multiply(multiply(x, x, wide(dtype)), x, dtype);
  if (power == 0.5) return sqrt(x);
  const Tensor y = map("pow", VL_POW, dtype, {base, exponent});
  const auto by_base = [power](const Tensor& dy, const Tensor& a, const Tensor& b) {
    if (b.defined()) return zero_where(b == 0, dy * b * pow(a, b - 1));
    return power == 0 ? zeros_like(dy) : dy * power * (power == 1 ? ones_like(a) : pow(a, power - 1));
  };
  const auto by_exponent = [number = base.number()](const Tensor& dy, const Tensor& result, const Tensor& a,
                                                    const Tensor& b) {
    const Tensor whole = number ? full_like(b, *number) : a;
    return zero_where((whole == 0) & (b >= 0), dy * result * log(whole));
  };
  return History("pow", y)
      .wrt(x, by_base, x, exponent.tensor())
      .wrt(exponent.tensor(), by_exponent, y, x, exponent.tensor());
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  constexpr const char* op = "floor_divide";
  const DType dtype = numeric(op, result_type(op, a, b));
  const NoGrad no_grad;
  const DType exact = is_floating(dtype) ? wide(dtype) : DType::i64;
  Tensor quotient = map(op, VL_DIV, exact, {a, b});
  if (is_floating(dtype)) quotient = floor(quotient);
  // The quotient is one too high if what is left has the wrong sign: integers truncate, and floats round.
  const Tensor left = left_over(a, b, quotient);
  const Tensor divisor = b.number() ? full_like(left, *b.number()) : b.tensor();
  return subtract(quotient, ((left < 0) & (divisor > 0)) | ((left > 0) & (divisor < 0)), dtype);
}

Tensor remainder(const Operand& a, const Operand& b) {
  const Tensor quotient = floor_divide(a, b);
  if (quotient.dtype() == DType::bf16 || quotient.dtype() == DType::f16) {
    const auto widened = [](const Operand& x) { return x.number() ? x : Operand(wide(x.tensor())); };
    return remainder(widened(a), widened(b)).to(quotient.dtype());
  }
  Tensor left = left_over(a, b, quotient);
  if (!is_floating(left.dtype())) return left;
  // A quotient past the dtype's whole numbers was rounded, and leaves some multiples of b.
  const Tensor rest = zero_where(isinf(left), floor_divide(left, b));
  return left_over(left, b, rest);
}

Tensor atan2(const Operand& y, const Operand& x) {
  const auto rule = [](const Operand& other, int sign) {
    return [kept = Kept(other), sign](const Tensor& dy, const Tensor& own, const Tensor& saved) {
      const Tensor radius = fma(kept(saved), kept(saved), square(wide(own)));
      return zero_where(radius == 0, dy * kept(saved) * sign / radius);
    };
  };
  return History("atan2", map("atan2", VL_ATAN2, floating(result_type("atan2", y, x)), {y, x}))
      .wrt(y.tensor(), rule(x, 1), y.tensor(), x.tensor())
      .wrt(x.tensor(), rule(y, -1), x.tensor(), y.tensor());
}

Tensor maximum(const Operand& a, const Operand& b) { return extreme("maximum", VL_MAXIMUM, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return extreme("minimum", VL_MINIMUM, a, b); }

Tensor clamp(const Tensor& x, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  require(min || max, "clamp: expected at least one bound");
  // Unlike maximum, a bound that is only met takes none of the gradient.
  const auto bounded = [](const Tensor& value, vl_opcode opcode, const Operand& bound) -> Tensor {
    const auto rule = [&](bool to_bound) {
      return [opcode, to_bound, kept = Kept(bound)](const Tensor& dy, const Tensor& own, const Tensor& saved) {
        const Tensor outside = opcode == VL_MAXIMUM ? own < kept(saved) : own > kept(saved);
        return zero_where(to_bound ? ~outside : outside, dy);
      };
    };
    return History("clamp", map("clamp", opcode, result_type("clamp", Operand(value), bound), {value, bound}))
        .wrt(value, rule(false), value, bound.tensor())
        .wrt(bound.tensor(), rule(true), value, bound.tensor());
  };
  const Tensor above = min ? bounded(x, VL_MAXIMUM, *min) : x;
  return max ? bounded(above, VL_MINIMUM, *max) : above;
}

Tensor zero_where(const Tensor& mask, const Tensor& x) {
  return History("where", map("where", VL_WHERE, x.dtype(), {mask, Literal{0}, x}))
      .wrt(x, [](const Tensor& dy, const Tensor& saved) { return zero_where(saved, dy); }, mask);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return History("where", map("where", VL_WHERE, result_type(nullptr, a, b), {expect_bool("where", condition), a, b}))
      .wrt(
          a.tensor(), [](const Tensor& dy, const Tensor& mask) { return zero_where(~mask, dy); }, condition)
      .wrt(b.tensor(), [](const Tensor& dy, const Tensor& mask) { return zero_where(mask, dy); }, condition);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value) {
  return where(expect_bool("masked_fill", mask), full({}, value, x.options()), x);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) { return triangle("tril", x, diagonal, true); }
Tensor triu(const Tensor& x, std::int64_t diagonal) { return triangle("triu", x, diagonal, false); }

Tensor operator==(const Operand& a, const Operand& b) { return compare("eq", VL_EQ, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare("ne", VL_NE, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare("lt", VL_LT, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("le", VL_LE, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare("gt", VL_LT, b, a); }
Tensor operator>=(const Operand& a, const Operand& b) { return compare("ge", VL_LE, b, a); }
Tensor isnan(const Tensor& x) { return compare("isnan", VL_NE, x, x); }
Tensor isinf(const Tensor& x) { return abs(x.detach()) == infinity; }
Tensor isfinite(const Tensor& x) { return abs(x.detach()) < infinity; }

Tensor logical_and(const Tensor& a, const Tensor& b) { return map("logical_and", VL_MINIMUM, DType::boolean, {a, b}); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return map("logical_or", VL_MAXIMUM, DType::boolean, {a, b}); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return map("logical_xor", VL_NE, DType::boolean, {a, b}); }
Tensor logical_not(const Tensor& x) { return map("logical_not", VL_EQ, DType::boolean, {x, Literal{false}}); }
Tensor operator&(const Tensor& a, const Tensor& b) { return logical_and(expect_bool("&", a), expect_bool("&", b)); }
Tensor operator|(const Tensor& a, const Tensor& b) { return logical_or(expect_bool("|", a), expect_bool("|", b)); }
Tensor operator^(const Tensor& a, const Tensor& b) { return logical_xor(expect_bool("^", a), expect_bool("^", b)); }
Tensor operator~(const Tensor& x) { return logical_not(expect_bool("~", x)); }

}  // namespace volute
