#include <algorithm>

#include "ops/common.hpp"
#include "ops/conv.hpp"

namespace volute {
namespace {

vl_conv describe(const Convolution& conv) {
  const Shape output = conv.output();
  vl_conv result{{}, conv.input[0], conv.input[1], output[1], conv.groups, VL_GROUPED};
  if (conv.groups == conv.input[1]) result.path = VL_DEPTHWISE;
  if (conv.groups == 1) result.path = VL_NO_GROUP;
  vl_window& window = result.window;
  for (auto* sizes : {window.input, window.output, window.kernel, window.stride, window.dilation})
    std::fill_n(sizes, 3, 1);
  for (int dimension = 0, i = 3 - conv.stride.size(); dimension < conv.stride.size(); ++dimension, ++i) {
    window.input[i] = conv.input[dimension + 2];
    window.output[i] = output[dimension + 2];
    window.kernel[i] = conv.weight[dimension + 2];
    window.stride[i] = conv.stride[dimension];
    if (window.kernel[i] > 1) window.dilation[i] = conv.dilation[dimension];
    window.before[i] = conv.before[dimension];
    window.after[i] = conv.after[dimension];
  }
  return result;
}

// [A * B, C, ...] to [A * C, B, ...], where A is the number of groups.
Tensor swap_within_groups(const Tensor& x, std::int64_t groups) {
  Shape shape = x.shape();
  shape[0] /= groups;
  shape.insert(0, groups);
  return x.reshape(shape).transpose(1, 2).flatten(0, 1);
}

}  // namespace

Shape Convolution::output() const {
  Shape shape{input[0], weight[0]};
  for (int i = 0; i < stride.size(); ++i)
    shape.push_back((input[i + 2] + before[i] + after[i] - reach(i)) / stride[i] + 1);
  return shape;
}

Tensor Convolution::forward(const Tensor& x, const Tensor& w, const Tensor& bias) const {
  return History("conv", runtime::conv(VL_CONV_FORWARD, describe(*this), {x, w, bias}, output()))
      .wrt(bias, [](const Tensor& dy) { return sum_over(dy, ~2U, dy.dtype()).flatten(); })
      .wrt(
          w, [*this](const Tensor& dy, const Tensor& saved) { return weight_grad(dy, saved); }, x)
      .wrt(x, [*this](const Tensor& dy, const Tensor& saved) { return data_grad(dy, saved); }, w);
}

Tensor Convolution::data_grad(const Tensor& dy, const Tensor& w) const {
  const auto lower = [&] { return lowered_data_grad(dy.detach(), w.detach()); };
  return History("conv_data_grad", runtime::conv(VL_CONV_DATA_GRAD, describe(*this), {dy, w}, input, lower))
      .wrt(
          w, [*this](const Tensor& ddx, const Tensor& saved) { return weight_grad(saved, ddx); }, dy)
      .wrt(dy, [*this](const Tensor& ddx, const Tensor& saved) { return forward(ddx, saved); }, w);
}

Tensor Convolution::weight_grad(const Tensor& dy, const Tensor& x) const {
  const auto lower = [&] { return lowered_weight_grad(dy.detach(), x.detach()); };
  return History("conv_weight_grad", runtime::conv(VL_CONV_WEIGHT_GRAD, describe(*this), {dy, x}, weight, lower))
      .wrt(
          dy, [*this](const Tensor& ddw, const Tensor& saved) { return forward(saved, ddw); }, x)
      .wrt(x, [*this](const Tensor& ddw, const Tensor& saved) { return data_grad(saved, ddw); }, dy);
}

// Convolves dy, with zeros between its cells, with the flipped and transposed filter.
Tensor Convolution::lowered_data_grad(const Tensor& dy, const Tensor& w) const {
  const Tensor swapped = swap_within_groups(w, groups);
  Convolution full{dy.shape(), swapped.shape(), Ints::filled(stride.size(), 1), dilation, before, after, groups};
  Region cells(2);
  Region kept(2);
  Ints spatial_axes;
  for (int i = 0; i < stride.size(); ++i) {
    const std::int64_t size = full.input[i + 2] = (dy.size(i + 2) - 1) * stride[i] + 1;
    const std::int64_t lead = reach(i) - 1 - before[i];
    full.before[i] = std::max<std::int64_t>(lead, 0);
    full.after[i] = std::max<std::int64_t>(input[i + 2] + before[i] - size, 0);
    cells.push_back({.step = stride[i]});
    kept.push_back({full.before[i] - lead, full.before[i] - lead + input[i + 2]});
    spatial_axes.push_back(i + 2);
  }
  Tensor stuffed = dy;
  if (full.input != dy.shape()) {
    stuffed = runtime::fill(Literal{0}, channels_last(full.input), dy.dtype(), dy.device());
    stuffed.set(cells, dy);
  }
  return full.forward(stuffed, flip(swapped, spatial_axes)).slice(kept);
}

// Convolves x with dy as the filter. A group's input channels become the batch, and the batch its channels, so one call
// serves the no-group, depthwise and grouped paths alike.
Tensor Convolution::lowered_weight_grad(const Tensor& dy, const Tensor& x) const {
  const Tensor data = swap_within_groups(x.transpose(0, 1), groups).transpose(0, 1);
  const Tensor filter = dy.transpose(0, 1);
  const Convolution exchanged{data.shape(), filter.shape(), dilation, stride, before, after, groups};
  Region taps;
  for (const std::int64_t size : weight) taps.push_back({0, size});
  return exchanged.forward(data, filter).transpose(0, 1).slice(taps);
}

}  // namespace volute
