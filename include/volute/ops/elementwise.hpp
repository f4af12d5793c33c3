// Ops on each element. Operands broadcast, and their dtypes are promoted by PyTorch's rules.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <optional>

namespace volute {

/// Arithmetic. At least one operand is a tensor. Dividing integers gives f32.
VOLUTE_API Tensor operator+(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator-(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator*(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator/(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator-(const Tensor& x);
/// a * b + c, rounded once.
VOLUTE_API Tensor fma(const Operand& a, const Operand& b, const Operand& c);
/// start + weight * (end - start).
VOLUTE_API Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
/// An integer tensor may be raised only to a plain number that is not negative, or to a floating power.
VOLUTE_API Tensor pow(const Operand& base, const Operand& exponent);
/// The quotient rounded down, and what is left, which has the divisor's sign. An integer divisor of 0 never traps.
/// An f32 remainder is exact for quotients up to 2^46.
VOLUTE_API Tensor floor_divide(const Operand& a, const Operand& b);
VOLUTE_API Tensor remainder(const Operand& a, const Operand& b);
/// The angle of the point (x, y).
VOLUTE_API Tensor atan2(const Operand& y, const Operand& x);

/// The greater or lesser, or NaN if either is. Equal operands share the gradient.
VOLUTE_API Tensor maximum(const Operand& a, const Operand& b);
VOLUTE_API Tensor minimum(const Operand& a, const Operand& b);
/// x, kept within the bounds. One of them may be left out.
VOLUTE_API Tensor clamp(const Tensor& x, const std::optional<Operand>& min, const std::optional<Operand>& max = {});
/// a where the bool `condition` holds, and b elsewhere. Both may be numbers.
VOLUTE_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
/// x with `value` where the bool `mask` holds.
VOLUTE_API Tensor masked_fill(const Tensor& x, const Tensor& mask, Scalar value);
/// The last two axes with zeros above, or below, a diagonal. Positive diagonals lie above the main one.
VOLUTE_API Tensor tril(const Tensor& x, std::int64_t diagonal = 0);
VOLUTE_API Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// These keep the dtype. round takes halves to the even neighbour.
VOLUTE_API Tensor abs(const Tensor& x);
VOLUTE_API Tensor sign(const Tensor& x);
VOLUTE_API Tensor square(const Tensor& x);
VOLUTE_API Tensor floor(const Tensor& x);
VOLUTE_API Tensor ceil(const Tensor& x);
VOLUTE_API Tensor round(const Tensor& x);
VOLUTE_API Tensor trunc(const Tensor& x);

/// These give f32 for integers.
VOLUTE_API Tensor reciprocal(const Tensor& x);
VOLUTE_API Tensor sqrt(const Tensor& x);
VOLUTE_API Tensor rsqrt(const Tensor& x);
VOLUTE_API Tensor exp(const Tensor& x);
VOLUTE_API Tensor expm1(const Tensor& x);
VOLUTE_API Tensor log(const Tensor& x);
VOLUTE_API Tensor log1p(const Tensor& x);
VOLUTE_API Tensor log2(const Tensor& x);
VOLUTE_API Tensor log10(const Tensor& x);
VOLUTE_API Tensor sin(const Tensor& x);
VOLUTE_API Tensor cos(const Tensor& x);
VOLUTE_API Tensor tan(const Tensor& x);
VOLUTE_API Tensor asin(const Tensor& x);
VOLUTE_API Tensor acos(const Tensor& x);
VOLUTE_API Tensor atan(const Tensor& x);
VOLUTE_API Tensor sinh(const Tensor& x);
VOLUTE_API Tensor cosh(const Tensor& x);
VOLUTE_API Tensor tanh(const Tensor& x);
VOLUTE_API Tensor erf(const Tensor& x);
VOLUTE_API Tensor sigmoid(const Tensor& x);

/// Comparisons and tests give bool tensors.
VOLUTE_API Tensor operator==(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator!=(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator<(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator<=(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator>(const Operand& a, const Operand& b);
VOLUTE_API Tensor operator>=(const Operand& a, const Operand& b);
VOLUTE_API Tensor isnan(const Tensor& x);
VOLUTE_API Tensor isinf(const Tensor& x);
VOLUTE_API Tensor isfinite(const Tensor& x);

/// Logic takes any dtype, in which all but zero is true.
VOLUTE_API Tensor logical_and(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor logical_or(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor logical_xor(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor logical_not(const Tensor& x);
/// The same, for bool tensors only.
VOLUTE_API Tensor operator&(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor operator|(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor operator^(const Tensor& a, const Tensor& b);
VOLUTE_API Tensor operator~(const Tensor& x);

}  // namespace volute
