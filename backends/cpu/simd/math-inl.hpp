// Elementary functions on vectors of floats, for every argument. A lane's result never depends on its neighbours.
#if defined(VOLUTE_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef VOLUTE_MATH_INL
#undef VOLUTE_MATH_INL
#else
#define VOLUTE_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cfloat>
#include <cmath>
#include <numbers>

#include "simd/fits.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {

using Exact = double (*)(double, double);

HWY_NOINLINE inline Vector mend(Vector fast, hn::Mask<Tag> holds, Vector a, Vector b, Exact exact) {
  float left[lanes];
  float right[lanes];
  write(a, left);
  write(b, right);
  for (std::int64_t i = 0; i < lanes; ++i) left[i] = static_cast<float>(exact(left[i], right[i]));
  return hn::IfThenElse(holds, fast, read(left));
}

/// `fast` in the lanes where it holds, and the C library's answer in the others.
HWY_INLINE Vector checked(Vector fast, hn::Mask<Tag> holds, Vector a, Vector b, Exact exact) {
  return HWY_LIKELY(hn::AllTrue(tag, holds)) ? fast : mend(fast, holds, a, b, exact);
}

HWY_INLINE hn::Mask<Tag> within(Vector x, float low, float high) {
  return hn::And(hn::Ge(x, all(low)), hn::Le(x, all(high)));
}

template <std::size_t count>
HWY_INLINE Vector polynomial(Vector x, const std::array<float, count>& highest_first) {
  Vector sum = all(highest_first[0]);
  VOLUTE_UNROLL for (std::size_t i = 1; i < count; ++i) sum = hn::MulAdd(sum, x, all(highest_first[i]));
  return sum;
}

/// Keeps NaN.
HWY_INLINE Vector limited(Vector x, float low, float high) {
  return hn::IfThenElse(hn::Lt(x, all(low)), all(low), hn::IfThenElse(hn::Gt(x, all(high)), all(high), x));
}

HWY_INLINE Vector exp(Vector x) {
  x = limited(x, exp_least, exp_most);
  const Vector twos = hn::Round(hn::Mul(x, all(std::numbers::log2e_v<float>)));
  const Vector rest = hn::MulAdd(twos, all(minus_ln2[1]), hn::MulAdd(twos, all(minus_ln2[0]), x));
  const Vector near_one = polynomial(rest, exp_terms);
#if HWY_TARGET == HWY_AVX3
  return Vector{_mm512_maskz_scalef_ps(0xFFFF, near_one.raw, twos.raw)};
#else
  // In two factors, so that the ends of the range overflow and underflow as they should.
  const hn::RebindToSigned<Tag> integers;
  const auto whole = hn::ConvertTo(integers, twos);
  const auto half = hn::ShiftRight<1>(whole);
  const auto bias = hn::Set(integers, 127);
  const Vector first = hn::BitCast(tag, hn::ShiftLeft<23>(hn::Add(half, bias)));
  const Vector second = hn::BitCast(tag, hn::ShiftLeft<23>(hn::Add(hn::Sub(whole, half), bias)));
  return hn::Mul(hn::Mul(near_one, first), second);
#endif
}

HWY_INLINE Vector sigmoid(Vector x) { return hn::Div(all(1), hn::Add(all(1), exp(hn::Neg(x)))); }

template <std::size_t count>
HWY_INLINE Vector saturating(Vector x, const Saturating<count>& fit) {
  x = limited(x, -fit.bound, fit.bound);
  const Vector square = hn::Mul(x, x);
  return limited(hn::Div(hn::Mul(polynomial(square, fit.above), x), polynomial(square, fit.below)), -1, 1);
}

HWY_INLINE Vector erf(Vector x) { return saturating(x, erf_fit); }
HWY_INLINE Vector tanh(Vector x) { return saturating(x, tanh_fit); }

HWY_INLINE Vector expm1(Vector x) {
  return checked(hn::Expm1(tag, x), within(x, -80, 80), x, x, [](double a, double) { return std::expm1(a); });
}

HWY_INLINE Vector log(Vector x) {
  return checked(hn::Log(tag, x), within(x, FLT_MIN, FLT_MAX), x, x, [](double a, double) { return std::log(a); });
}

HWY_INLINE Vector log1p(Vector x) {
  return checked(hn::Log1p(tag, x), within(x, -0.999F, 1e30F), x, x, [](double a, double) { return std::log1p(a); });
}

HWY_INLINE Vector sin(Vector x) {
  return checked(hn::Sin(tag, x), within(x, -3e4, 3e4), x, x, [](double a, double) { return std::sin(a); });
}

HWY_INLINE Vector cos(Vector x) {
  return checked(hn::Cos(tag, x), within(x, -3e4, 3e4), x, x, [](double a, double) { return std::cos(a); });
}

HWY_INLINE Vector pow(Vector x, Vector y) {
  const Vector exponent = hn::Mul(y, hn::Log(tag, x));
  // The error grows with the exponent, and whole powers should be exact where they can be.
  const auto holds = hn::And(hn::And(within(x, FLT_MIN, FLT_MAX), within(exponent, -16, 16)),
                             hn::Or(hn::Ne(y, hn::Round(y)), hn::Ne(x, hn::Round(x))));
  return checked(exp(exponent), holds, x, y, [](double a, double b) { return std::pow(a, b); });
}

HWY_INLINE Vector atan2(Vector y, Vector x) {
  const auto holds = hn::And(within(hn::Abs(y), 1e-15F, 1e15F), within(hn::Abs(x), 1e-15F, 1e15F));
  return checked(hn::Atan2(tag, y, x), holds, y, x, [](double a, double b) { return std::atan2(a, b); });
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
