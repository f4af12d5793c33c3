#include <volute/ops/join.hpp>

#include <algorithm>
#include <numeric>

#include "ops/common.hpp"

namespace volute {

Tensor cat(const std::vector<Tensor>& tensors, int axis) {
  require(!tensors.empty(), "cat: expected at least one tensor");
  const Tensor& largest = *std::ranges::max_element(tensors, {}, &Tensor::numel);
  axis = wrap_axis("cat", axis, largest.rank());
  if (tensors.size() == 1) return tensors[0];
  Shape shape = largest.shape();
  DType dtype = largest.dtype();
  std::vector<std::int64_t> sizes;
  for (const Tensor& x : tensors) {
    if (x.rank() == shape.size()) shape[axis] = sizes.emplace_back(x.size(axis));
    require(x.shape() == shape, "cat: the shapes {} and {} differ outside axis {}", largest.shape(), x.shape(), axis);
    runtime::expect_one_device("cat", largest, x);
    dtype = promote(dtype, x.dtype());
  }
  shape[axis] = std::reduce(sizes.begin(), sizes.end());
  Layout region = dense(shape, memory_order(layout_of(largest)));
  Tensor y = runtime::blank(region, dtype, largest.device());
  for (const Tensor& x : tensors) {
    region.shape = x.shape();
    if (x.numel() > 0) y = runtime::overwrite(y, region, x);
    region.offset += x.size(axis) * region.strides[axis];
  }
  autograd::attach("cat", {&y, 1}, tensors, {}, [sizes, axis](const autograd::Step& step) {
    std::ranges::copy(split(step.output_grads[0], sizes, axis), step.input_grads.begin());
  });
  return y;
}

Tensor stack(const std::vector<Tensor>& tensors, int axis) {
  std::vector<Tensor> slices;
  for (const Tensor& x : tensors) {
    require(x.shape() == tensors[0].shape(), "stack: the shapes {} and {} differ", tensors[0].shape(), x.shape());
    slices.push_back(x.unsqueeze(wrap_axis("stack", axis, x.rank() + 1)));
  }
  require(!slices.empty(), "stack: expected at least one tensor");
  return cat(slices, axis);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, int axis) {
  axis = wrap_axis("split", axis, x.rank());
  const Tensor values = x.detach();
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    require(size >= 0 && size <= x.size(axis), "split: a part of size {} does not fit axis {} of the shape {}", size,
            axis, x.shape());
    parts.push_back(values.slice(axis, start, start + size));
    start += size;
  }
  require(start == x.size(axis), "split: sizes that add up to {} do not fit axis {} of the shape {}", start, axis,
          x.shape());
  // One node for all parts, so that the gradient is written once.
  autograd::attach("split", parts, {&x, 1}, {}, [sizes, axis](const autograd::Step& step) {
    const Tensor& model = *std::ranges::find_if(step.output_grads, &Tensor::defined);
    std::vector<Tensor> grads(step.output_grads.begin(), step.output_grads.end());
    Shape shape = model.shape();
    for (std::size_t i = 0; i < grads.size(); ++i) {
      shape[axis] = sizes[i];
      if (!grads[i].defined()) grads[i] = zeros(shape, model.options());
    }
    step.input_grads[0] = cat(grads, axis);
  });
  return parts;
}

std::vector<Tensor> split(const Tensor& x, std::int64_t size, int axis) {
  require(size > 0, "split: expected a positive size, not {}", size);
  const std::int64_t total = x.size(wrap_axis("split", axis, x.rank()));
  std::vector sizes(total / size, size);
  if (total % size != 0 || total == 0) sizes.push_back(total % size);
  return split(x, sizes, axis);
}

std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, int axis) {
  require(count > 0, "chunk: expected a positive count, not {}", count);
  return split(x, std::max<std::int64_t>(x.size(wrap_axis("chunk", axis, x.rank())) - 1, 0) / count + 1, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  std::vector<Tensor> parts = split(x, std::vector<std::int64_t>(x.size(wrap_axis("unbind", axis, x.rank())), 1), axis);
  for (Tensor& part : parts) part = part.squeeze(axis);
  return parts;
}

Tensor flip(const Tensor& x, const Ints& axes) {
  if (axes.empty() || x.numel() == 0) return x;
  const std::uint32_t bits = axis_bits("flip", axes, x.rank());
  Layout layout = layout_of(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((bits >> axis & 1U) == 0) continue;
    layout.offset += (layout.shape[axis] - 1) * layout.strides[axis];
    layout.strides[axis] = -layout.strides[axis];
  }
  return History("flip", runtime::view(x, layout)).wrt(x, [axes](const Tensor& dy) { return flip(dy, axes); });
}

Tensor roll(const Tensor& x, std::int64_t shift, int axis) {
  const std::int64_t size = x.size(wrap_axis("roll", axis, x.rank()));
  if (size == 0 || shift % size == 0) return x;
  const std::int64_t moved = (shift % size + size) % size;
  const std::vector<Tensor> parts = split(x, {size - moved, moved}, axis);
  return cat({parts[1], parts[0]}, axis);
}

namespace {

// Repeats an axis as a whole, or each of its elements.
Tensor repeated(const char* op, const Tensor& x, int axis, std::int64_t count, bool each) {
  require(count >= 0, "{}: expected a count that is not negative, not {}", op, count);
  if (count == 1) return x;
  const Tensor apart = x.unsqueeze(axis + static_cast<int>(each));
  Shape shape = apart.shape();
  shape[axis + static_cast<int>(each)] = count;
  // The new axis lies next to the old one in memory, which keeps x's order.
  Ints order;
  for (const std::int64_t old : memory_order(layout_of(x))) {
    if (old <= axis) order.push_back(old);
    if (old >= axis) order.push_back(old + 1);
  }
  return arranged(apart.expand(shape), dense(shape, order), x.dtype()).flatten(axis, axis + 1);
}

}  // namespace

Tensor repeat(const Tensor& x, const Ints& counts) {
  require(counts.size() >= x.rank(), "repeat: the counts {} are too few for the shape {}", counts, x.shape());
  Tensor y = x;
  while (y.rank() < counts.size()) y = y.unsqueeze(0);
  for (int axis = 0; axis < counts.size(); ++axis) y = repeated("repeat", y, axis, counts[axis], false);
  return y;
}

Tensor repeat_interleave(const Tensor& x, std::int64_t count, int axis) {
  return repeated("repeat_interleave", x, wrap_axis("repeat_interleave", axis, x.rank()), count, true);
}

}  // namespace volute
