#pragma once

#include <volute/error.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace volute {

/// The most axes that a tensor can have.
inline constexpr int max_rank = 8;

/// Up to max_rank integers, held in place. It converts from one integer, a braced list or a vector.
class VOLUTE_API Shape {
 public:
  Shape() = default;
  template <std::integral T>
  Shape(T value) : values_{static_cast<std::int64_t>(value)}, size_(1) {}
  Shape(std::initializer_list<std::int64_t> values) : Shape(values.begin(), values.end()) {}
  template <std::integral T>
  Shape(const std::vector<T>& values) : Shape(values.data(), values.data() + values.size()) {}
  template <std::integral T>
  Shape(const T* first, const T* last) {
    for (; first != last; ++first) push_back(static_cast<std::int64_t>(*first));
  }

  /// `count` copies of a value.
  [[nodiscard]] static Shape filled(int count, std::int64_t value);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  /// The product of the values.
  [[nodiscard]] std::int64_t numel() const {
    std::int64_t count = 1;
    for (const std::int64_t value : *this) count *= value;
    return count;
  }

  [[nodiscard]] std::int64_t operator[](std::int64_t i) const { return values_[static_cast<std::size_t>(i)]; }
  [[nodiscard]] std::int64_t& operator[](std::int64_t i) { return values_[static_cast<std::size_t>(i)]; }
  [[nodiscard]] std::int64_t back() const { return (*this)[size_ - 1]; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return begin() + size_; }
  [[nodiscard]] std::int64_t* begin() { return values_.data(); }
  [[nodiscard]] std::int64_t* end() { return begin() + size_; }

  void push_back(std::int64_t value) {
    if (size_ == max_rank) refuse_rank();
    (*this)[size_++] = value;
  }
  void insert(int position, std::int64_t value);  ///< The value ends up at that position.
  void erase(int position);

  friend bool operator==(const Shape& a, const Shape& b) = default;

 private:
  [[noreturn]] static void refuse_rank();

  std::array<std::int64_t, max_rank> values_{};  // Zero past the end, so that equal lists are equal arrays.
  int size_ = 0;
};

/// Any other short list of integers: axes, strides, kernel sizes.
using Ints = Shape;

/// Such as "[2, 3]".
[[nodiscard]] VOLUTE_API std::string to_string(const Shape& shape);
VOLUTE_API std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace volute
