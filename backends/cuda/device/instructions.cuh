// What each instruction of a program does to single values. backend.h defines them; the names are the opcodes'.
#pragma once

#include "device/common.cuh"

namespace op {

#define FLOATING(name, single, twice)          \
  DEVICE f32 name(f32 a) { return single(a); } \
  DEVICE f64 name(f64 a) { return twice(a); }
FLOATING(abs, fabsf, ::fabs)
FLOATING(floor, floorf, ::floor)
FLOATING(round, rintf, ::rint)
FLOATING(sqrt, sqrtf, ::sqrt)
FLOATING(rsqrt, rsqrtf, ::rsqrt)
FLOATING(exp, expf, ::exp)
FLOATING(expm1, expm1f, ::expm1)
FLOATING(log, logf, ::log)
FLOATING(log1p, log1pf, ::log1p)
FLOATING(sin, sinf, ::sin)
FLOATING(cos, cosf, ::cos)
FLOATING(tanh, tanhf, ::tanh)
FLOATING(erf, erff, ::erf)
#undef FLOATING

// The intrinsics keep the compiler from contracting a multiply and an add.
#define FLOATING(name, single, twice)                    \
  DEVICE f32 name(f32 a, f32 b) { return single(a, b); } \
  DEVICE f64 name(f64 a, f64 b) { return twice(a, b); }
FLOATING(add, __fadd_rn, __dadd_rn)
FLOATING(sub, __fsub_rn, __dsub_rn)
FLOATING(mul, __fmul_rn, __dmul_rn)
FLOATING(div, __fdiv_rn, __ddiv_rn)
FLOATING(pow, powf, ::pow)
FLOATING(atan2, atan2f, ::atan2)
#undef FLOATING

DEVICE f32 fma(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
DEVICE f64 fma(f64 a, f64 b, f64 c) { return __fma_rn(a, b, c); }

DEVICE f32 sigmoid(f32 a) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(a * -1.442695041F));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(a) : "f"(1 + a));
  return a;
}
DEVICE f64 sigmoid(f64 a) { return 1 / (1 + ::exp(-a)); }

DEVICE i64 add(i64 a, i64 b) { return u64(a) + u64(b); }
DEVICE i64 sub(i64 a, i64 b) { return u64(a) - u64(b); }
DEVICE i64 mul(i64 a, i64 b) { return u64(a) * u64(b); }
DEVICE i64 neg(i64 a) { return -u64(a); }
DEVICE i64 abs(i64 a) { return a < 0 ? neg(a) : a; }
DEVICE i64 div(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? neg(a) : a / b; }
DEVICE auto neg(auto a) { return -a; }

DEVICE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
DEVICE f32 minimum(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
DEVICE auto maximum(auto a, auto b) { return b != b || a < b ? b : a; }
DEVICE auto minimum(auto a, auto b) { return b != b || b < a ? b : a; }

DEVICE bool eq(auto a, auto b) { return a == b; }
DEVICE bool ne(auto a, auto b) { return a != b; }
DEVICE bool lt(auto a, auto b) { return a < b; }
DEVICE bool le(auto a, auto b) { return a <= b; }
DEVICE auto where(bool condition, auto a, auto b) { return condition ? a : b; }

template <class T>
DEVICE T uniform(i64 counter, i64 state) {
  u64 z = state + counter * 0x9E3779B97F4A7C15ULL;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  z ^= z >> 31;
  return is_same<T, f64> ? T(z >> 11) * T(0x1p-53) : T(u32(z >> 40)) * T(0x1p-24);
}

/// The order of argmax, max pooling and sorting, in which NaN is greatest.
DEVICE bool greater(auto a, auto b) { return !(a <= b) && b == b; }

}  // namespace op
