#include "core/layout.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/fail.hpp"

namespace volute {
namespace {

Ints first_axes(int rank) {
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace

Layout row_major(const Shape& shape) { return dense(shape, first_axes(shape.size())); }

Layout channels_last(const Shape& shape) {
  Ints order = first_axes(shape.size());
  if (order.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense(shape, order);
}

Layout dense(const Shape& shape, const Ints& order) {
  constexpr std::int64_t most = std::int64_t{1} << 56;
  Layout layout{shape, shape};
  std::int64_t step = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const std::int64_t size = shape[order[i]];
    require(size >= 0, "a shape cannot have negative sizes, as {} does", shape);
    layout.strides[order[i]] = step;
    const bool overflows = __builtin_mul_overflow(step, std::max<std::int64_t>(size, 1), &step);
    require(!overflows && step <= most, "the shape {} has more than 2^56 elements", shape);
  }
  return layout;
}

Ints memory_order(const Layout& layout) {
  Ints order = first_axes(layout.shape.size());
  const auto step = [&](int i) { return layout.shape[order[i]] > 1 ? std::abs(layout.strides[order[i]]) : 0; };
  for (int i = 0; i < order.size(); ++i) {
    for (int j = i + 1; j < order.size() && step(i) != 0; ++j) {
      if (step(j) > step(i)) std::swap(order[i], order[j]);
    }
  }
  return order;
}

bool same_steps(const Layout& a, const Layout& b) {
  for (int axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool is_dense(const Layout& layout) {
  const Ints order = memory_order(layout);
  std::int64_t step = 1;
  for (int i = order.size() - 1; i >= 0; step *= layout.shape[order[i--]]) {
    if (layout.shape[order[i]] > 1 && layout.strides[order[i]] != step) return false;
  }
  return true;
}

Layout permuted(const Layout& layout, const Ints& axes) {
  Layout result{.shape = {}, .strides = {}, .offset = layout.offset};
  for (const std::int64_t axis : axes) {
    result.shape.push_back(layout.shape[axis]);
    result.strides.push_back(layout.strides[axis]);
  }
  return result;
}

Layout broadcast_to(const Layout& layout, const Shape& shape) {
  Layout result{shape, Ints::filled(shape.size(), 0), layout.offset};
  const int added = shape.size() - layout.shape.size();
  for (int axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == shape[added + axis]) result.strides[added + axis] = layout.strides[axis];
  }
  return result;
}

std::optional<Layout> reshaped(const Layout& layout, const Shape& shape) {
  Layout result = row_major(shape);
  result.offset = layout.offset;
  if (shape.numel() == 0) return result;
  // From the last axis back, each new axis takes its size out of a run of old axes that step as one.
  int old_axis = layout.shape.size();
  std::int64_t left = 1;
  std::int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      const std::int64_t size = layout.shape[--old_axis];
      if (size == 1) continue;
      if (left == 1) step = layout.strides[old_axis];
      if (layout.strides[old_axis] != step * left) return std::nullopt;
      left *= size;
    }
    result.strides[axis] = step;
    step *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    std::int64_t& size = result[result.size() - shorter.size() + axis];
    if (size == 1) size = shorter[axis];
    require(size == shorter[axis] || shorter[axis] == 1, "{}: the shapes {} and {} do not broadcast", op, a, b);
  }
  return result;
}

int wrap_axis(const char* op, std::int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "{}: axis {} is out of range for {} axes", op, axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace volute
