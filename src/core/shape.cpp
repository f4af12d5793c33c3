#include <volute/shape.hpp>

#include <algorithm>
#include <ostream>

#include "core/fail.hpp"

namespace volute {

Shape Shape::filled(int count, std::int64_t value) {
  Shape result;
  for (int i = 0; i < count; ++i) result.push_back(value);
  return result;
}

void Shape::insert(int position, std::int64_t value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Shape::erase(int position) {
  std::copy(begin() + position + 1, end(), begin() + position);
  (*this)[--size_] = 0;
}

void Shape::refuse_rank() { fail("a tensor can have at most {} axes", max_rank); }

std::string to_string(const Shape& shape) {
  std::string result;
  for (const std::int64_t size : shape) result += (result.empty() ? "" : ", ") + std::to_string(size);
  return '[' + result + ']';
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace volute
