// Tensor's conversions and views, and writes to a region.
#include <algorithm>
#include <numeric>

#include "ops/common.hpp"

namespace volute {
namespace {

Layout sliced(Layout layout, const Region& region) {
  require(std::ssize(region) <= layout.shape.size(), "slice: {} ranges were given for the shape {}", region.size(),
          layout.shape);
  for (int axis = 0; axis < std::ssize(region); ++axis) {
    const std::int64_t size = layout.shape[axis];
    const auto within = [&](std::int64_t index) {
      return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
    };
    const auto [start, stop, step] = region[axis];
    require(step > 0, "slice: expected a positive step, not {}; flip reverses an axis", step);
    const std::int64_t span = within(stop) - within(start);
    layout.shape[axis] = span > 0 ? (span - 1) / step + 1 : 0;
    if (span > 0) layout.offset += within(start) * layout.strides[axis];
    if (layout.shape[axis] > 1) layout.strides[axis] *= step;
  }
  return layout;
}

// A copy of x in another shape. Pictures stay channels-last, so that shuffling channels or pixels takes one pass.
Tensor copied_as(const Tensor& x, const Shape& shape) {
  const Ints& strides = layout_of(x).strides;
  if (shape.size() >= 4 && x.rank() > shape.size() && strides[1] < std::max(strides.back(), strides[x.rank() - 2])) {
    if (const auto parts = reshaped(channels_last(shape), x.shape()))
      return runtime::view(runtime::copy(x, *parts, x.dtype()), channels_last(shape));
  }
  return runtime::view(runtime::copy(x, row_major(x.shape()), x.dtype()), row_major(shape));
}

}  // namespace

Tensor arranged(const Tensor& x, const Layout& layout, DType dtype) {
  if (x.dtype() == dtype && same_steps(layout_of(x), layout)) return x;
  return History("to", runtime::copy(x, layout, dtype)).wrt(x, [](const Tensor& dy) { return dy; });
}

Tensor Tensor::to(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  return History("to", map("to", VL_CAST, dtype, {*this})).wrt(*this, [](const Tensor& dy) { return dy; });
}

Tensor Tensor::to(const Device& device) const {
  if (device == this->device()) return *this;
  return History("to", runtime::transfer(*this, device)).wrt(*this, [home = this->device()](const Tensor& dy) {
    return dy.to(home);
  });
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  Shape full = shape;
  if (std::int64_t* open = std::ranges::find(full, -1); open != full.end()) {
    *open = 1;
    const std::int64_t others = std::ranges::min(full) > 0 ? row_major(full).shape.numel() : 0;
    *open = others > 0 ? numel() / others : -1;
  }
  require(std::ranges::all_of(full, [](std::int64_t size) { return size >= 0; }) &&
              row_major(full).shape.numel() == numel(),
          "reshape: the shape {} cannot become {}", this->shape(), shape);
  const std::optional<Layout> layout = reshaped(layout_of(*this), full);
  const Tensor y = layout ? runtime::view(*this, *layout) : copied_as(*this, full);
  return History("reshape", y).wrt(*this, [old = this->shape()](const Tensor& dy) { return dy.reshape(old); });
}

Tensor Tensor::flatten(int first, int last) const {
  if (rank() == 0) return reshape(1);
  first = wrap_axis("flatten", first, rank());
  last = wrap_axis("flatten", last, rank());
  require(first <= last, "flatten: axis {} comes after axis {}", first, last);
  Shape flat = shape();
  for (int axis = last; axis > first; --axis) {
    flat[first] *= flat[axis];
    flat.erase(axis);
  }
  return reshape(flat);
}

Tensor Tensor::squeeze(int axis) const {
  axis = wrap_axis("squeeze", axis, rank());
  Shape fewer = shape();
  if (fewer[axis] == 1) fewer.erase(axis);
  return reshape(fewer);
}

Tensor Tensor::unsqueeze(int axis) const {
  Shape more = shape();
  more.insert(wrap_axis("unsqueeze", axis, rank() + 1), 1);
  return reshape(more);
}

Tensor Tensor::permute(const Ints& axes) const {
  require(axes.size() == rank(), "permute: the axes {} do not fit the shape {}", axes, shape());
  Ints order = axes;
  Ints inverse = Ints::filled(rank(), -1);
  for (int i = 0; i < rank(); ++i) {
    order[i] = wrap_axis("permute", axes[i], rank());
    require(std::exchange(inverse[order[i]], i) < 0, "permute: the axes {} name one twice", axes);
  }
  return History("permute", runtime::view(*this, permuted(layout_of(*this), order)))
      .wrt(*this, [inverse](const Tensor& dy) { return dy.permute(inverse); });
}

Tensor Tensor::transpose(int a, int b) const {
  Ints axes = shape();
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[wrap_axis("transpose", a, rank())], axes[wrap_axis("transpose", b, rank())]);
  return permute(axes);
}

Tensor Tensor::expand(const Shape& shape) const {
  const int added = shape.size() - rank();
  Shape full = shape;
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < rank(); ++axis) {
    std::int64_t& wanted = full[added + axis];
    if (wanted == -1) wanted = size(axis);
    fits = wanted == size(axis) || size(axis) == 1;
  }
  require(fits, "expand: the shape {} cannot become {}", this->shape(), shape);
  if (row_major(full).shape == this->shape()) return *this;
  return History("expand", runtime::view(*this, broadcast_to(layout_of(*this), full))).wrt(*this, [](const Tensor& dy) {
    return dy;
  });
}

Tensor Tensor::slice(const Region& region) const {
  const Layout& whole = layout_of(*this);
  const Layout part = sliced(whole, region);
  if (part.shape == whole.shape) return *this;
  return History("slice", runtime::view(*this, part)).wrt(*this, [region, whole](const Tensor& dy) {
    Tensor dx = runtime::fill(Literal{0}, dense(whole.shape, memory_order(whole)), dy.dtype(), dy.device());
    return dx.set(region, dy);
  });
}

Tensor Tensor::slice(int axis, std::int64_t start, std::int64_t stop, std::int64_t step) const {
  Region region(wrap_axis("slice", axis, rank()) + 1);
  region.back() = {start, stop, step};
  return slice(region);
}

Tensor Tensor::select(int axis, std::int64_t index) const {
  const std::int64_t count = size(wrap_axis("select", axis, rank()));
  require(index >= -count && index < count, "select: index {} is out of range for axis {} of the shape {}", index, axis,
          shape());
  if (index < 0) index += count;
  return slice(axis, index, index + 1).squeeze(axis);
}

Tensor& Tensor::set(const Region& region, const Operand& values) & {
  const Tensor y = runtime::update(*this, [&](const Layout& whole) { return sliced(whole, region); }, values);
  return *this = History("set", y)
                     .wrt(*this, [region](Tensor dy) { return dy.set(region, 0); })
                     .wrt(values.tensor(), [region](const Tensor& dy) { return dy.slice(region); });
}

}  // namespace volute
