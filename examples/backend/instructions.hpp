// The instructions of map and reduce. Floats are held as doubles, and are rounded to f32 after each one.
#pragma once

#include <volute/backend/task.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>

namespace tiny {

inline vl_scalar fit(vl_scalar value, vl_dtype dtype) {
  if (dtype == VL_F32) return {.f = static_cast<float>(value.f)};
  if (dtype == VL_I32) return {.i = static_cast<std::int32_t>(value.i)};
  if (dtype == VL_U8) return {.i = value.i & 0xff};
  return value;
}

inline vl_scalar cast(vl_scalar value, bool from_float, vl_dtype to) {
  if (to == VL_BOOL) return {.i = from_float ? value.f != 0 : value.i != 0};
  if (to == VL_F32) return from_float ? value : vl_scalar{.f = static_cast<float>(value.i)};
  return from_float ? vl_scalar{.i = std::abs(value.f) < 0x1p63 ? static_cast<std::int64_t>(value.f) : 0} : value;
}

inline double on_floats(vl_opcode opcode, double a, double b, double c) {
  // clang-format off
  switch (opcode) {
    case VL_NEG: return -a;
    case VL_ABS: return std::abs(a);
    case VL_FLOOR: return std::floor(a);
    case VL_ROUND: return std::nearbyint(a);
    case VL_SQRT: return std::sqrt(a);
    case VL_RSQRT: return 1 / std::sqrt(a);
    case VL_EXP: return std::exp(a);
    case VL_EXPM1: return std::expm1(a);
    case VL_LOG: return std::log(a);
    case VL_LOG1P: return std::log1p(a);
    case VL_SIN: return std::sin(a);
    case VL_COS: return std::cos(a);
    case VL_TANH: return std::tanh(a);
    case VL_ERF: return std::erf(a);
    case VL_SIGMOID: return 1 / (1 + std::exp(-a));
    case VL_POW: return std::pow(a, b);
    case VL_ATAN2: return std::atan2(a, b);
    case VL_FMA: return a * b + c;
    case VL_ADD: case VL_SUM: return a + b;
    case VL_SUB: return a - b;
    case VL_MUL: case VL_PROD: return a * b;
    case VL_DIV: return a / b;
    case VL_MAXIMUM: case VL_MAX: return std::isnan(a) || a > b ? a : b;
    case VL_MINIMUM: case VL_MIN: return std::isnan(a) || a < b ? a : b;
    default: throw std::logic_error("not an instruction on floats");
  }
  // clang-format on
}

/// Unsigned arithmetic wraps round, as backend.h asks.
inline std::uint64_t on_integers(vl_opcode opcode, std::int64_t a, std::int64_t b) {
  const std::uint64_t bits = a;
  // clang-format off
  switch (opcode) {
    case VL_NEG: return -bits;
    case VL_ABS: return a < 0 ? -bits : bits;
    case VL_ADD: case VL_SUM: return bits + b;
    case VL_SUB: return bits - b;
    case VL_MUL: case VL_PROD: return bits * b;
    case VL_DIV: return b == 0 || b == -1 ? bits * b : a / b;
    case VL_MAXIMUM: case VL_MAX: return std::max(a, b);
    case VL_MINIMUM: case VL_MIN: return std::min(a, b);
    default: throw std::logic_error("not an instruction on integers");
  }
  // clang-format on
}

inline double uniform(std::uint64_t counter, std::uint64_t seed) {
  std::uint64_t z = seed + counter * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((z ^ z >> 31) >> 40) * 0x1p-24;
}

/// An instruction with operands, before its rounding. `floats` tells the class of the first operand.
inline vl_scalar compute(const vl_instruction& instruction, bool floats, vl_scalar a, vl_scalar b, vl_scalar c) {
  const auto order = [&] { return floats ? a.f <=> b.f : a.i <=> b.i; };
  // clang-format off
  switch (instruction.opcode) {
    case VL_CAST: return cast(a, floats, instruction.dtype);
    case VL_EQ: return {.i = std::is_eq(order())};
    case VL_NE: return {.i = std::is_neq(order())};
    case VL_LT: return {.i = std::is_lt(order())};
    case VL_LE: return {.i = std::is_lteq(order())};
    case VL_WHERE: return a.i != 0 ? b : c;
    case VL_UNIFORM: return {.f = uniform(a.i, b.i)};
    default: break;
  }
  // clang-format on
  if (floats) return {.f = on_floats(instruction.opcode, a.f, b.f, c.f)};
  return {.i = static_cast<std::int64_t>(on_integers(instruction.opcode, a.i, b.i))};
}

/// A reduction of a whole row, before its rounding.
inline vl_scalar reduce(const vl_instruction& instruction, bool floats, std::span<const vl_scalar> row) {
  if (instruction.opcode == VL_ARGMAX) {
    const auto less = [&](vl_scalar a, vl_scalar b) { return floats ? !std::isnan(a.f) && !(a.f >= b.f) : a.i < b.i; };
    return {.i = std::ranges::max_element(row, less) - row.begin()};
  }
  if (instruction.opcode == VL_MEAN || instruction.opcode == VL_VARIANCE) {
    double sum = 0;
    for (const vl_scalar x : row) sum += x.f;
    const auto count = static_cast<double>(row.size());
    const double mean = sum / count;
    double squares = 0;
    for (const vl_scalar x : row) squares += (x.f - mean) * (x.f - mean);
    return {.f = instruction.opcode == VL_MEAN ? mean : squares / count};
  }
  return std::accumulate(row.begin() + 1, row.end(), row[0],
                         [&](vl_scalar total, vl_scalar x) { return compute(instruction, floats, total, x, {}); });
}

}  // namespace tiny
