#pragma once

#include <volute/error.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace volute {

/// The type of a tensor's elements.
enum class DType : std::uint8_t { f32, bf16, f16, f64, i64, i32, u8, boolean };

/// Bytes in one element.
[[nodiscard]] VOLUTE_API std::size_t size_of(DType dtype);
[[nodiscard]] constexpr bool is_floating(DType dtype) { return dtype <= DType::f64; }
/// The type that holds values of both, by PyTorch's rules.
[[nodiscard]] VOLUTE_API DType promote(DType a, DType b);
/// "f32", "bf16", "f16", "f64", "i64", "i32", "u8" or "bool".
[[nodiscard]] VOLUTE_API std::string_view to_string(DType dtype);
/// The reverse of to_string.
[[nodiscard]] VOLUTE_API DType parse_dtype(std::string_view name);
VOLUTE_API std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ type that is laid out like a DType.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, bool> ||
                  std::same_as<T, std::uint8_t> || (std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
inline constexpr DType dtype_of = std::floating_point<T>    ? (sizeof(T) == 4 ? DType::f32 : DType::f64)
                                  : std::signed_integral<T> ? (sizeof(T) == 4 ? DType::i32 : DType::i64)
                                  : std::same_as<T, bool>   ? DType::boolean
                                                            : DType::u8;

/// A plain number. Beside a tensor it takes that tensor's dtype, unless it is of a higher kind (bool, integer, float).
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::integral<T>) {
      integer_ = static_cast<std::int64_t>(value);
      dtype_ = std::same_as<T, bool> ? DType::boolean : DType::i64;
    }
  }

  /// The dtype that it has alone: bool, i64 or f32.
  [[nodiscard]] constexpr DType dtype() const { return dtype_; }
  [[nodiscard]] constexpr double real() const { return real_; }
  /// Truncates. Throws if the number is outside the range of i64.
  [[nodiscard]] VOLUTE_API std::int64_t integer() const;

 private:
  double real_;
  std::int64_t integer_ = 0;
  DType dtype_ = DType::f32;
};

}  // namespace volute
