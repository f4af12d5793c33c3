#include "ops/pad.hpp"

#include <algorithm>

#include "ops/common.hpp"

namespace volute {
namespace {

bool copies_cells(PaddingMode mode) { return mode != PaddingMode::zeros && mode != PaddingMode::constant; }

// The cell that each one of a padded axis shows.
Tensor sources(std::int64_t size, std::int64_t before, std::int64_t after, PaddingMode mode, const Device& device) {
  const std::int64_t most = std::max(before, after);
  require(size > 0 || most <= 0, "pad: an empty axis has no cells to copy");
  require(mode != PaddingMode::reflect || most < std::max<std::int64_t>(size, 1),
          "pad: reflecting {} cells needs more than the {} that the axis has", most, size);
  require(mode != PaddingMode::circular || most <= size,
          "pad: wrapping {} cells needs more than the {} that the axis has", most, size);
  Tensor place = arange(-before, size + after, 1, {.device = device});
  if (most <= 0) return place;
  if (mode == PaddingMode::replicate) return clamp(place, 0, size - 1);
  return mode == PaddingMode::reflect ? size - 1 - abs(size - 1 - abs(place)) : remainder(place, size);
}

// A run of neighbouring axes whose padding copies cells. They are joined into one, so that a single gather pads them
// all.
class Joined {
 public:
  Joined(const Shape& unpadded, const std::vector<std::int64_t>& amounts, PaddingMode mode, const Device& device)
      : unpadded_(unpadded), padded_(unpadded) {
    const auto moves = [&](int axis) {
      const auto i = 2 * static_cast<std::size_t>(unpadded.size() - 1 - axis);
      return i < amounts.size() && (amounts[i] != 0 || amounts[i + 1] != 0);
    };
    for (last_ = unpadded.size() - 1; !moves(last_);) --last_;
    while (!moves(first_)) ++first_;
    for (int axis = first_, i = 2 * (unpadded.size() - 1 - axis); axis <= last_; ++axis, i -= 2) {
      const Tensor own = sources(unpadded[axis], amounts[i], amounts[i + 1], mode, device);
      places_ = places_.defined() ? (places_.unsqueeze(1) * unpadded[axis] + own).flatten() : own;
      padded_[axis] = own.numel();
    }
  }

  [[nodiscard]] Tensor pad(const Tensor& x) const {
    return take(x.flatten(first_, last_), first_, places_).reshape(padded_);
  }
  [[nodiscard]] Tensor gradient(const Tensor& dy) const {
    const std::int64_t size = Shape(unpadded_.begin() + first_, unpadded_.begin() + last_ + 1).numel();
    return spread(dy.flatten(first_, last_), first_, places_, size).reshape(unpadded_);
  }

 private:
  Shape unpadded_;
  Shape padded_;
  int first_ = 0;
  int last_;
  Tensor places_;
};

bool grows(const std::vector<std::int64_t>& amounts) {
  return std::ranges::any_of(amounts, [](std::int64_t amount) { return amount > 0; });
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
    y = y.slice(axis, first, last);
    inner[axis] = {first + before, last + before};
  }
  if (copies_cells(mode) && grows(amounts)) return Joined(x.shape(), amounts, mode, x.device()).pad(x);
  if (y.shape() == shape) return y;
  Tensor padded = runtime::fill(mode == PaddingMode::zeros ? 0 : value, dense(shape, memory_order(layout_of(x))),
                                x.dtype(), x.device());
  return padded.set(inner, y);
}

Tensor pad_grad(const Tensor& dy, const std::vector<std::int64_t>& amounts, PaddingMode mode) {
  Shape shape = dy.shape();
  Region inner(dy.rank());
  for (int axis = dy.rank() - 1, i = 0; i < std::ssize(amounts); --axis, i += 2) {
    shape[axis] -= amounts[i] + amounts[i + 1];
    inner[axis] = {amounts[i], amounts[i] + shape[axis]};
  }
  return copies_cells(mode) && grows(amounts) ? Joined(shape, amounts, mode, dy.device()).gradient(dy)
                                              : dy.slice(inner);
}

}  // namespace volute
