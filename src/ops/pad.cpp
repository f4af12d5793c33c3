#include "ops/pad.hpp"

#include <algorithm>

#include "ops/common.hpp"

namespace volute {
namespace {

bool copies_cells(PaddingMode mode) { return mode != PaddingMode::zeros && mode != PaddingMode::constant; }

// The cell that each one of a padded axis shows.
Tensor sources(std::int64_t size, std::int64_t before, std::int64_t after, PaddingMode mode, const Device& device) {
  const std::int64_t most = std::max(before, after);
  require(size > 0, "pad: an empty axis has no cells to copy");
  require(mode != PaddingMode::reflect || most < size,
          "pad: reflecting {} cells needs more than the {} that the axis has", most, size);
  require(mode != PaddingMode::circular || most <= size,
          "pad: wrapping {} cells needs more than the {} that the axis has", most, size);
  const Tensor place = arange(-before, size + after, 1, {.device = device});
  if (mode == PaddingMode::replicate) return clamp(place, 0, size - 1);
  return mode == PaddingMode::reflect ? size - 1 - abs(size - 1 - abs(place)) : remainder(place, size);
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::int64_t>& amounts, PaddingMode mode, Scalar value) {
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank(),
          "pad: expected at most a pair of amounts for each axis of the shape {}, not {} amounts", x.shape(),
          amounts.size());
  Tensor y = x;
  Shape shape = x.shape();
  Region inner(x.rank());
  for (int axis = x.rank() - 1, i = 0; i < std::ssize(amounts); --axis, i += 2) {
    const std::int64_t size = shape[axis];
    const auto [before, after] = std::pair(amounts[i], amounts[i + 1]);
    const std::int64_t first = std::max<std::int64_t>(-before, 0);
    const std::int64_t last = size + std::min<std::int64_t>(after, 0);
    require(first <= last && std::max(before, after) < std::int64_t{1} << 56,
            "pad: the amounts {} and {} do not fit axis {} of the shape {}", before, after, axis, x.shape());
    shape[axis] += before + after;
    if (copies_cells(mode) && std::max(before, after) > 0) {
      y = take(y, axis, sources(size, before, after, mode, x.device()));
    } else {
      y = y.slice(axis, first, last);
      inner[axis] = {first + before, last + before};
    }
  }
  if (y.shape() == shape) return y;
  Tensor padded = runtime::fill(mode == PaddingMode::zeros ? 0 : value, dense(shape, memory_order(layout_of(x))),
                                x.dtype(), x.device());
  return padded.set(inner, y);
}

Tensor pad_grad(const Tensor& dy, const std::vector<std::int64_t>& amounts, PaddingMode mode) {
  Tensor dx = dy;
  for (int axis = dy.rank() - 1, i = 0; i < std::ssize(amounts); --axis, i += 2) {
    const std::int64_t size = dy.size(axis) - amounts[i] - amounts[i + 1];
    if (size == dy.size(axis)) continue;
    dx = copies_cells(mode) ? spread(dx, axis, sources(size, amounts[i], amounts[i + 1], mode, dy.device()), size)
                            : dx.slice(axis, amounts[i], amounts[i] + size);
  }
  return dx;
}

}  // namespace volute
