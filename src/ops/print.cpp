#include <volute/ops/join.hpp>

#include <algorithm>
#include <ostream>

#include "ops/common.hpp"

namespace volute {
namespace {

constexpr std::int64_t most_elements = 1000;
constexpr std::int64_t edge = 3;  // How many are shown at each end of a shortened axis.

std::vector<std::string> words(const Tensor& x) {
  std::vector<std::string> result;
  if (is_floating(x.dtype())) {
    for (const double value : x.to_vector<double>()) result.push_back(text("{:.5g}", value));
  } else {
    for (const std::int64_t value : x.to_vector<std::int64_t>()) {
      result.push_back(x.dtype() == DType::boolean ? text("{}", value != 0) : text("{}", value));
    }
  }
  std::size_t width = 0;
  for (const std::string& word : result) width = std::max(width, word.size());
  for (std::string& word : result) word.insert(0, width - word.size(), ' ');
  return result;
}

void print(std::ostream& out, const Shape& whole, const Shape& shown, int axis, const std::string*& next) {
  if (axis == shown.size()) {
    out << *next++;
    return;
  }
  const int inner = shown.size() - 1 - axis;
  const std::string separator = inner == 0 ? ", " : ',' + std::string(inner, '\n') + std::string(axis + 1, ' ');
  out << '[';
  for (std::int64_t i = 0; i < shown[axis]; ++i) {
    if (i > 0) out << separator;
    if (i == edge && shown[axis] < whole[axis]) out << "..." << separator;
    print(out, whole, shown, axis + 1, next);
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "undefined";
  Tensor shown = tensor.detach();
  for (int axis = 0; axis < tensor.rank() && tensor.numel() > most_elements; ++axis) {
    if (tensor.size(axis) > 2 * edge) shown = cat({shown.slice(axis, 0, edge), shown.slice(axis, -edge)}, axis);
  }
  const std::vector<std::string> values = words(shown);
  const std::string* next = values.data();
  print(out, tensor.shape(), values.empty() ? Shape(0) : shown.shape(), 0, next);
  return out << text(" {} {} on {}", tensor.dtype(), tensor.shape(), tensor.device());
}

}  // namespace volute
