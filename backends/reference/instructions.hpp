// What each instruction does to single values. Floating ones compute in f64, and the caller narrows the result.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "elements.hpp"

namespace volute::reference {

inline double compute_floating(vl_opcode opcode, double a, double b, double c) {
  switch (opcode) {
    case VL_NEG:
      return -a;
    case VL_ABS:
      return std::abs(a);
    case VL_FLOOR:
      return std::floor(a);
    case VL_ROUND:
      return std::nearbyint(a);
    case VL_SQRT:
      return std::sqrt(a);
    case VL_RSQRT:
      return 1 / std::sqrt(a);
    case VL_EXP:
      return std::exp(a);
    case VL_EXPM1:
      return std::expm1(a);
    case VL_LOG:
      return std::log(a);
    case VL_LOG1P:
      return std::log1p(a);
    case VL_SIN:
      return std::sin(a);
    case VL_COS:
      return std::cos(a);
    case VL_TANH:
      return std::tanh(a);
    case VL_ERF:
      return std::erf(a);
    case VL_SIGMOID:
      return 1 / (1 + std::exp(-a));
    case VL_POW:
      return std::pow(a, b);
    case VL_ATAN2:
      return std::atan2(a, b);
    case VL_FMA:
      return std::fma(a, b, c);
    case VL_ADD:
      return a + b;
    case VL_SUB:
      return a - b;
    case VL_MUL:
      return a * b;
    case VL_DIV:
      return a / b;
    case VL_MAXIMUM:
      return std::isnan(b) ? b : std::max(a, b);
    default:
      return std::isnan(b) ? b : std::min(a, b);
  }
}

inline int64_t compute_integer(vl_opcode opcode, int64_t a, int64_t b) {
  // Unsigned arithmetic wraps.
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  switch (opcode) {
    case VL_NEG:
      return static_cast<int64_t>(-left);
    case VL_ABS:
      return static_cast<int64_t>(a < 0 ? -left : left);
    case VL_ADD:
      return static_cast<int64_t>(left + right);
    case VL_SUB:
      return static_cast<int64_t>(left - right);
    case VL_MUL:
      return static_cast<int64_t>(left * right);
    case VL_DIV:
      return b == 0 ? 0 : b == -1 ? static_cast<int64_t>(-left) : a / b;
    case VL_MAXIMUM:
      return std::max(a, b);
    default:
      return std::min(a, b);
  }
}

/// An instruction whose operands and result share a class.
inline Value compute(vl_opcode opcode, bool floating, Value a, Value b, Value c = {}) {
  if (floating) return {.f = compute_floating(opcode, a.f, b.f, c.f)};
  return {.i = compute_integer(opcode, a.i, b.i)};
}

template <class T>
bool compare(vl_opcode opcode, T a, T b) {
  switch (opcode) {
    case VL_EQ:
      return a == b;
    case VL_NE:
      return a != b;
    case VL_LT:
      return a < b;
    default:
      return a <= b;
  }
}

inline Value cast(Value x, bool floating, vl_dtype to) {
  if (!floating) return backend::is_floating(to) ? Value{.f = static_cast<double>(x.i)} : x;
  if (to == VL_BOOL) return {.i = x.f != 0};
  if (backend::is_floating(to)) return x;
  return {.i = std::abs(x.f) < 0x1p63 ? static_cast<int64_t>(x.f) : INT64_MIN};
}

inline double uniform(std::uint64_t counter, std::uint64_t state, vl_dtype dtype) {
  std::uint64_t z = state + counter * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  z ^= z >> 31;
  return dtype == VL_F64 ? static_cast<double>(z >> 11) * 0x1p-53 : static_cast<double>(z >> 40) * 0x1p-24;
}

/// A reduction instruction, fed the elements of one row in order.
class Reduction {
 public:
  Reduction(vl_opcode opcode, bool floating) : opcode_(opcode), floating_(floating) {}

  void add(Value x) {
    if (count_++ == 0) {
      value_ = x;
      return;
    }
    switch (opcode_) {
      case VL_PROD:
        value_ = compute(VL_MUL, floating_, value_, x);
        break;
      case VL_MAX:
        value_ = compute(VL_MAXIMUM, floating_, value_, x);
        break;
      case VL_MIN:
        value_ = compute(VL_MINIMUM, floating_, value_, x);
        break;
      case VL_ARGMAX:
        keep_if_greater(x);
        break;
      case VL_VARIANCE:
        add_deviation(x.f);
        break;
      default:
        value_ = compute(VL_ADD, floating_, value_, x);
    }
  }

  [[nodiscard]] Value result() const {
    const auto count = static_cast<double>(count_);
    switch (opcode_) {
      case VL_ARGMAX:
        return {.i = place_};
      case VL_MEAN:
        return {.f = value_.f / count};
      case VL_VARIANCE:
        return {.f = std::isfinite(value_.f) ? squares_ / count : NAN};
      default:
        return value_;
    }
  }

 private:
  void keep_if_greater(Value x) {
    if (!is_greater(x, value_, floating_)) return;
    value_ = x;
    place_ = count_ - 1;
  }

  // Welford's update, with the mean so far in value_.
  void add_deviation(double x) {
    const double deviation = x - value_.f;
    value_.f += deviation / static_cast<double>(count_);
    squares_ += deviation * (x - value_.f);
  }

  vl_opcode opcode_;
  bool floating_;
  int64_t count_ = 0;
  Value value_{};
  int64_t place_ = 0;
  double squares_ = 0;
};

}  // namespace volute::reference
