#include "runtime/plan/access.hpp"

#include <algorithm>
#include <vector>

namespace volute::runtime {

Access::Access(const Layout& layout, const Ints& order) {
  for (int i = order.size() - 1; i >= 0; --i) push(layout.shape[order[i]], layout.strides[order[i]]);
}

Access Access::linear(std::int64_t count) {
  Access access;
  access.push(count, 1);
  return access;
}

bool Access::push(std::int64_t size, std::int64_t stride) {
  if (size == 1) return true;
  if (rank_ > 0 && digits_[rank_ - 1].size * digits_[rank_ - 1].stride == stride) {
    digits_[rank_ - 1].size *= size;
    return true;
  }
  if (rank_ == digits_.size()) return false;
  digits_[rank_++] = {size, stride};
  return true;
}

std::int64_t Access::footprint() const {
  std::int64_t count = 1;
  for (const auto [size, stride] : digits()) count *= stride != 0 ? size : 1;
  return count;
}

std::int64_t Access::stride_at(std::int64_t distance) const {
  for (const auto [size, stride] : digits()) {
    if (distance < size) return distance * stride;
    distance /= size;
  }
  return 1;
}

std::optional<Access> Access::through(const Access& outer) const {
  Access result;
  // The most that the outer walk puts into each of our digits. It must never carry into the next.
  std::array<std::int64_t, max_rank> reach{};
  for (auto [size, step] : outer.digits()) {
    if (step == 0 && result.push(size, 0)) continue;
    if (step <= 0) return std::nullopt;
    for (std::size_t i = 0; size > 1; ++i) {
      if (i == rank_) return std::nullopt;
      const Digit& digit = digits_[i];
      if (step % digit.size == 0) {
        step /= digit.size;
        continue;
      }
      const bool fits = (size - 1) * step < digit.size;
      if (!fits && (digit.size % step != 0 || size % (digit.size / step) != 0)) return std::nullopt;
      const std::int64_t taken = fits ? size : digit.size / step;
      reach[i] += (taken - 1) * step;
      if (reach[i] >= digit.size || !result.push(taken, step * digit.stride)) return std::nullopt;
      size /= taken;
      step = 1;
    }
  }
  return result;
}

std::optional<Shape> common_shape(std::span<const Access* const> accesses) {
  // Where each digit ends. The sizes are the ratios of neighbouring ends.
  std::vector<std::int64_t> ends{1};
  for (const Access* access : accesses) {
    std::int64_t end = 1;
    for (const Access::Digit& digit : access->digits()) {
      end *= digit.size;
      if (!std::ranges::contains(ends, end)) ends.push_back(end);
    }
  }
  if (ends.size() == 1) return Shape{1};
  if (ends.size() > max_rank + 1) return std::nullopt;
  std::ranges::sort(ends, std::greater());
  Shape shape;
  for (std::size_t i = 1; i < ends.size(); ++i) {
    if (ends[i - 1] % ends[i] != 0) return std::nullopt;
    shape.push_back(ends[i - 1] / ends[i]);
  }
  return shape;
}

}  // namespace volute::runtime
