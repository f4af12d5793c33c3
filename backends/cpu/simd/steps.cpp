#include "simd/steps.hpp"

#include <algorithm>
#include <cmath>

#include "simd/targets.hpp"
#include "simd/tiles.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/steps.cpp"
#include <hwy/foreach_target.h>

#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

// Each of these is a Step that sets an element to an expression of a, b and c. Unused operands repeat a used one.
#define VOLUTE_STEP(name, expression)                                                             \
  struct name {                                                                                   \
    template <class A, class B>                                                                   \
    static HWY_INLINE auto of([[maybe_unused]] A a, [[maybe_unused]] B b, [[maybe_unused]] B c) { \
      return expression;                                                                          \
    }                                                                                             \
  }

template <class Op>
void on_vectors(void* out, const void* a, const void* b, const void* c, int64_t count) {
  _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; i += lanes) {
    write(Op::of(read(static_cast<const float*>(a) + i), read(static_cast<const float*>(b) + i),
                 read(static_cast<const float*>(c) + i)),
          static_cast<float*>(out) + i);
  }
}

template <class Op, class Out, class In = Out, class First = In>
void on_elements(void* out, const void* a, const void* b, const void* c, int64_t count) {
  _Pragma("omp simd") for (int64_t i = 0; i < count; ++i) {
    static_cast<Out*>(out)[i] = static_cast<Out>(
        Op::of(static_cast<const First*>(a)[i], static_cast<const In*>(b)[i], static_cast<const In*>(c)[i]));
  }
}

namespace vectors {

HWY_INLINE Vector truth(hn::Mask<Tag> mask) { return hn::IfThenElseZero(mask, all(1)); }

template <class T>
HWY_INLINE Vector rounded(Vector x) {
  return hn::PromoteTo(tag, hn::DemoteTo(hn::Rebind<T, Tag>(), x));
}

// In place, which is quicker than packing and unpacking.
HWY_INLINE Vector rounded_to_bf16(Vector x) {
  const hn::RebindToUnsigned<Tag> words;
  const auto bits = hn::BitCast(words, x);
  const auto half = hn::Add(hn::Set(words, 0x7FFF), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
  const Vector nearest = hn::BitCast(tag, hn::And(hn::Add(bits, half), hn::Set(words, 0xFFFF0000)));
  return hn::IfThenElse(hn::IsNaN(x), hn::BitCast(tag, hn::Set(words, 0x7FFF0000)), nearest);
}

VOLUTE_STEP(Nonzero, truth(hn::Not(hn::Eq(a, all(0)))));
VOLUTE_STEP(Neg, hn::Neg(a));
VOLUTE_STEP(Abs, hn::Abs(a));
VOLUTE_STEP(Floor, hn::Floor(a));
VOLUTE_STEP(Round, hn::Round(a));
VOLUTE_STEP(Sqrt, hn::Sqrt(a));
VOLUTE_STEP(Rsqrt, hn::Div(all(1), hn::Sqrt(a)));
VOLUTE_STEP(Exp, exp(a));
VOLUTE_STEP(Expm1, expm1(a));
VOLUTE_STEP(Log, log(a));
VOLUTE_STEP(Log1p, log1p(a));
VOLUTE_STEP(Sin, sin(a));
VOLUTE_STEP(Cos, cos(a));
VOLUTE_STEP(Tanh, tanh(a));
VOLUTE_STEP(Erf, erf(a));
VOLUTE_STEP(Sigmoid, sigmoid(a));
VOLUTE_STEP(Pow, pow(a, b));
VOLUTE_STEP(Atan2, atan2(a, b));
VOLUTE_STEP(Fma, hn::MulAdd(a, b, c));
VOLUTE_STEP(Add, hn::Add(a, b));
VOLUTE_STEP(Sub, hn::Sub(a, b));
VOLUTE_STEP(Mul, hn::Mul(a, b));
VOLUTE_STEP(Div, hn::Div(a, b));
VOLUTE_STEP(Maximum, maximum(b, a));
VOLUTE_STEP(Minimum, minimum(b, a));
VOLUTE_STEP(Eq, truth(hn::Eq(a, b)));
VOLUTE_STEP(Ne, truth(hn::Not(hn::Eq(a, b))));
VOLUTE_STEP(Lt, truth(hn::Lt(a, b)));
VOLUTE_STEP(Le, truth(hn::Le(a, b)));
VOLUTE_STEP(Where, hn::IfThenElse(hn::Eq(a, all(0)), c, b));
VOLUTE_STEP(ToBf16, rounded_to_bf16(a));
VOLUTE_STEP(ToF16, rounded<hwy::float16_t>(a));

// In the order of the opcodes, from VL_NEG to VL_WHERE.
template <class... Ops>
constexpr Step table[]{on_vectors<Ops>...};
constexpr const Step* steps =
    table<Neg, Abs, Floor, Round, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf, Sigmoid, Pow, Atan2, Fma,
          Add, Sub, Mul, Div, Maximum, Minimum, Eq, Ne, Lt, Le, Where>;
static_assert(VL_WHERE - VL_NEG == 28);

}  // namespace vectors

// A signed type's arithmetic is done unsigned, so that it wraps.
template <class T>
HWY_INLINE auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(x);
  } else {
    return x;
  }
}

HWY_INLINE std::uint64_t split_mix(std::uint64_t counter, std::uint64_t state) {
  std::uint64_t z = state + counter * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

VOLUTE_STEP(Copy, a);
VOLUTE_STEP(Nonzero, a != 0);
VOLUTE_STEP(Truncate, std::abs(a) < 0x1p63F ? static_cast<int64_t>(a) : INT64_MIN);
VOLUTE_STEP(ToI32, static_cast<std::int32_t>(a));
VOLUTE_STEP(ToU8, static_cast<std::uint8_t>(a));
VOLUTE_STEP(Neg, -wrapping(a));
VOLUTE_STEP(Abs, std::signbit(a) ? -wrapping(a) : wrapping(a));
VOLUTE_STEP(Add, wrapping(a) + wrapping(b));
VOLUTE_STEP(Sub, wrapping(a) - wrapping(b));
VOLUTE_STEP(Mul, wrapping(a) * wrapping(b));
VOLUTE_STEP(Div, a / b);
VOLUTE_STEP(Quotient, b == 0 ? 0 : b == -1 ? -wrapping(a) : wrapping(a / b));
VOLUTE_STEP(Maximum, a > b || std::isnan(a) ? a : b);
VOLUTE_STEP(Minimum, a < b || std::isnan(a) ? a : b);
VOLUTE_STEP(Eq, a == b);
VOLUTE_STEP(Ne, a != b);
VOLUTE_STEP(Lt, a < b);
VOLUTE_STEP(Le, a <= b);
VOLUTE_STEP(Where, a != 0 ? b : c);
VOLUTE_STEP(UniformF32, static_cast<float>(static_cast<std::int32_t>(split_mix(a, b) >> 40)) * 0x1p-24F);
VOLUTE_STEP(UniformF64, static_cast<double>(split_mix(a, b) >> 11) * 0x1p-53);
VOLUTE_STEP(Floor, std::floor(a));
VOLUTE_STEP(Round, std::nearbyint(a));
VOLUTE_STEP(Sqrt, std::sqrt(a));
VOLUTE_STEP(Rsqrt, 1 / std::sqrt(a));
VOLUTE_STEP(Exp, std::exp(a));
VOLUTE_STEP(Expm1, std::expm1(a));
VOLUTE_STEP(Log, std::log(a));
VOLUTE_STEP(Log1p, std::log1p(a));
VOLUTE_STEP(Sin, std::sin(a));
VOLUTE_STEP(Cos, std::cos(a));
VOLUTE_STEP(Tanh, std::tanh(a));
VOLUTE_STEP(Erf, std::erf(a));
VOLUTE_STEP(Sigmoid, 1 / (1 + std::exp(-a)));
VOLUTE_STEP(Pow, std::pow(a, b));
VOLUTE_STEP(Atan2, std::atan2(a, b));
VOLUTE_STEP(Fma, std::fma(a, b, c));

// In the order of the opcodes, from VL_FLOOR to VL_FMA.
template <class... Ops>
constexpr Step double_table[]{on_elements<Ops, double>...};
constexpr const Step* double_functions =
    double_table<Floor, Round, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf, Sigmoid, Pow, Atan2, Fma>;

template <class T>
Step cast_from(vl_dtype to) {
  if (to == VL_BOOL) return on_elements<Nonzero, float, T>;
  if (to == VL_F64) return on_elements<Copy, double, T>;
  if (working_dtype(to) == VL_F32) return on_elements<Copy, float, T>;
  return on_elements<std::conditional_t<std::is_integral_v<T>, Copy, Truncate>, int64_t, T>;
}

// For double and int64_t.
template <class T>
Step wide_step(vl_opcode opcode, vl_dtype result) {
  switch (opcode) {
    case VL_CAST:
      return cast_from<T>(result);
    case VL_NEG:
      return on_elements<Neg, T>;
    case VL_ABS:
      return on_elements<Abs, T>;
    case VL_ADD:
      return on_elements<Add, T>;
    case VL_SUB:
      return on_elements<Sub, T>;
    case VL_MUL:
      return on_elements<Mul, T>;
    case VL_DIV:
      return on_elements<std::conditional_t<std::is_integral_v<T>, Quotient, Div>, T>;
    case VL_MAXIMUM:
      return on_elements<Maximum, T>;
    case VL_MINIMUM:
      return on_elements<Minimum, T>;
    case VL_EQ:
      return on_elements<Eq, float, T>;
    case VL_NE:
      return on_elements<Ne, float, T>;
    case VL_LT:
      return on_elements<Lt, float, T>;
    case VL_LE:
      return on_elements<Le, float, T>;
    case VL_WHERE:
      return on_elements<Where, T, T, float>;
    case VL_UNIFORM:
      return result == VL_F64 ? on_elements<UniformF64, double, int64_t> : on_elements<UniformF32, float, int64_t>;
    default:
      return double_functions[opcode - VL_FLOOR];
  }
}

template <class T, auto member>
void fill(void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
  const auto value = static_cast<T>(static_cast<const vl_scalar*>(a)->*member);
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = value;
}

#undef VOLUTE_STEP

}  // namespace

Step select_step(vl_opcode opcode, vl_dtype operands, vl_dtype result) {
  if (operands == VL_F64) return wide_step<double>(opcode, result);
  if (operands == VL_I64) return wide_step<int64_t>(opcode, result);
  if (opcode != VL_CAST) return vectors::steps[opcode - VL_NEG];
  return result == VL_BOOL ? on_vectors<vectors::Nonzero> : cast_from<float>(result);
}

Step select_narrowing(vl_dtype dtype) {
  switch (dtype) {
    case VL_BF16:
      return on_vectors<vectors::ToBf16>;
    case VL_F16:
      return on_vectors<vectors::ToF16>;
    case VL_I32:
      return on_elements<ToI32, int64_t>;
    case VL_U8:
      return on_elements<ToU8, int64_t>;
    default:
      return nullptr;
  }
}

Step select_filling(vl_dtype dtype) {
  if (dtype == VL_BOOL) return fill<float, &vl_scalar::i>;
  if (dtype == VL_F64) return fill<double, &vl_scalar::f>;
  return working_dtype(dtype) == VL_F32 ? fill<float, &vl_scalar::f> : fill<int64_t, &vl_scalar::i>;
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_step);
HWY_EXPORT(select_narrowing);
HWY_EXPORT(select_filling);

Step step_for(vl_opcode opcode, vl_dtype operands, vl_dtype result) {
  return HWY_DYNAMIC_DISPATCH(select_step)(opcode, operands, result);
}
Step narrowing_for(vl_dtype dtype) { return HWY_DYNAMIC_DISPATCH(select_narrowing)(dtype); }
Step filling_for(vl_dtype dtype) { return HWY_DYNAMIC_DISPATCH(select_filling)(dtype); }

}  // namespace volute::cpu
#endif
