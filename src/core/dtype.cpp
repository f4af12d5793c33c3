#include <volute/backend/task.hpp>
#include <volute/dtype.hpp>

#include <algorithm>
#include <array>
#include <ostream>

#include "core/fail.hpp"

namespace volute {
namespace {

constexpr std::array<std::string_view, 8> names{"f32", "bf16", "f16", "f64", "i64", "i32", "u8", "bool"};

}  // namespace

std::size_t size_of(DType dtype) { return backend::size_of(static_cast<vl_dtype>(dtype)); }

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (a == DType::f64 || b == DType::f64) return DType::f64;
  if (is_floating(a) && is_floating(b)) return DType::f32;
  return std::min(a, b);  // Floats come first, and then integers from the widest down.
}

std::string_view to_string(DType dtype) { return names[static_cast<std::size_t>(dtype)]; }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  require(found != names.end(), "unknown dtype \"{}\": expected f32, bf16, f16, f64, i64, i32, u8 or bool", name);
  return static_cast<DType>(found - names.begin());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

std::int64_t Scalar::integer() const {
  if (dtype_ != DType::f32) return integer_;
  require(real_ >= -0x1p63 && real_ < 0x1p63, "the number {} does not fit an integer", real_);
  return static_cast<std::int64_t>(real_);
}

}  // namespace volute
