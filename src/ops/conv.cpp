// Checks the arguments of convolutions, and reduces them all to zero-padded ones.
#include "ops/conv.hpp"

#include <algorithm>

#include "ops/common.hpp"
#include "ops/pad.hpp"

namespace volute {
namespace {

Convolution checked(const char* op, const Shape& input, const Shape& weight, const ConvOptions& options) {
  const int dimensions = spatial_rank(op, row_major(input).shape);
  const std::int64_t groups = options.groups;
  require(weight.size() == input.size() && std::ranges::min(weight) > 0,
          "{}: a weight of shape {} does not fit an input of shape {}", op, weight, input);
  require(groups > 0 && weight[0] % groups == 0 && input[1] % groups == 0 && input[1] / groups == weight[1],
          "{}: an input of shape {} and a weight of shape {} do not make {} group{}", op, input, weight, groups,
          groups == 1 ? "" : "s");
  Convolution conv{input,
                   weight,
                   per_dimension(op, "stride", options.stride, dimensions, 1),
                   per_dimension(op, "dilation", options.dilation, dimensions, 1),
                   per_dimension(op, "padding", options.padding.sides().before, dimensions, 0),
                   per_dimension(op, "padding", options.padding.sides().after, dimensions, 0),
                   groups};
  for (int i = 0; i < dimensions; ++i) {
    const std::int64_t size = input[i + 2];
    if (options.padding.is_same()) {
      const std::int64_t total =
          std::max<std::int64_t>((size - 1) / conv.stride[i] * conv.stride[i] + conv.reach(i) - size, 0);
      conv.before[i] = total / 2;
      conv.after[i] = total - total / 2;
    }
    const std::int64_t padded = size + conv.before[i] + conv.after[i];
    require(size > 0 && padded >= conv.reach(i),
            "{}: the filter spans {} cells, and axis {} of the input {} has {} with its padding", op, conv.reach(i),
            i + 2, input, padded);
  }
  return conv;
}

// Makes any padding other than zeros part of the input, and returns its amounts as pad takes them.
std::vector<std::int64_t> take_padding(Convolution& conv, const ConvOptions& options) {
  std::vector<std::int64_t> amounts;
  if (options.padding_mode == PaddingMode::zeros) return amounts;
  for (int i = conv.stride.size() - 1; i >= 0; --i) {
    conv.input[i + 2] += conv.before[i] + conv.after[i];
    amounts.insert(amounts.end(), {std::exchange(conv.before[i], 0), std::exchange(conv.after[i], 0)});
  }
  return amounts;
}

// An operand as the backends take it, so that the backward pass finds it that way too.
Tensor prepared(const Tensor& x) {
  const Layout layout = channels_last(x.shape());
  return autocast(x, &layout);
}

Tensor padded(const Tensor& x, const std::vector<std::int64_t>& amounts, const ConvOptions& options) {
  return amounts.empty() ? x : pad(x, amounts, options.padding_mode, options.padding_value);
}

Tensor prepared_bias(const char* op, const Tensor& bias, const Tensor& x, std::int64_t channels) {
  if (!bias.defined()) return bias;
  require(bias.shape() == Shape(channels), "{}: expected a bias of shape [{}], not {}", op, channels, bias.shape());
  Tensor result = autocast(bias);
  expect_alike(op, x, result);
  return result;
}

void expect_output(const char* op, const Convolution& conv, const Tensor& dy) {
  require(dy.shape() == conv.output(), "{}: expected an output gradient of shape {}, not {}", op, conv.output(),
          dy.shape());
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv(x, weight, Tensor(), options);
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  Convolution conv = checked("conv", x.shape(), weight.shape(), options);
  const Tensor data = padded(prepared(x), take_padding(conv, options), options);
  const Tensor filter = prepared(weight);
  expect_alike("conv", data, filter);
  return conv.forward(data, filter, prepared_bias("conv", bias, data, weight.size(0)));
}

Tensor conv_data_grad(const Tensor& dy, const Tensor& weight, const Shape& input_shape, const ConvOptions& options) {
  constexpr const char* op = "conv_data_grad";
  Convolution conv = checked(op, input_shape, weight.shape(), options);
  expect_output(op, conv, dy);
  const std::vector<std::int64_t> amounts = take_padding(conv, options);
  const auto [gradient, filter] = std::pair(prepared(dy), prepared(weight));
  expect_alike(op, gradient, filter);
  return pad_grad(conv.data_grad(gradient, filter), amounts, options.padding_mode);
}

Tensor conv_weight_grad(const Tensor& dy, const Tensor& x, const Shape& weight_shape, const ConvOptions& options) {
  constexpr const char* op = "conv_weight_grad";
  Convolution conv = checked(op, x.shape(), weight_shape, options);
  expect_output(op, conv, dy);
  const auto [gradient, data] = std::pair(prepared(dy), padded(prepared(x), take_padding(conv, options), options));
  expect_alike(op, gradient, data);
  return conv.weight_grad(gradient, data);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options) {
  return conv_transpose(x, weight, Tensor(), options);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvTransposeOptions& options) {
  constexpr const char* op = "conv_transpose";
  const int dimensions = spatial_rank(op, x.shape());
  require(
      weight.rank() == x.rank() && weight.size(0) == x.size(1) && options.groups > 0 && x.size(1) % options.groups == 0,
      "{}: an input of shape {} and a weight of shape {} do not make {} groups", op, x.shape(), weight.shape(),
      options.groups);
  const Ints stride = per_dimension(op, "stride", options.stride, dimensions, 1);
  const Ints dilation = per_dimension(op, "dilation", options.dilation, dimensions, 1);
  const Ints padding = per_dimension(op, "padding", options.padding, dimensions, 0);
  const Ints extra = per_dimension(op, "output padding", options.output_padding, dimensions, 0);
  Shape shape{x.size(0), weight.size(1) * options.groups};
  std::vector<std::int64_t> amounts;
  for (int i = 0; i < dimensions; ++i) {
    require(extra[i] < std::max(stride[i], dilation[i]),
            "{}: the output padding {} must be less than the stride {} or the dilation {}", op, extra, stride,
            dilation);
    shape.push_back((x.size(i + 2) - 1) * stride[i] - 2 * padding[i] + dilation[i] * (weight.size(i + 2) - 1) +
                    extra[i] + 1);
    require(shape.back() > 0 && x.size(i + 2) > 0, "{}: an input of shape {} leaves no output with the padding {}", op,
            x.shape(), padding);
    // Output padding of a whole stride or more makes room for windows that x has no cells for.
    amounts.insert(amounts.begin(), {0, extra[i] / stride[i]});
  }
  const Convolution conv =
      checked(op, shape, weight.shape(),
              {.stride = stride, .padding = padding, .dilation = dilation, .groups = options.groups});
  const auto [data, filter] = std::pair(pad(prepared(x), amounts), prepared(weight));
  expect_alike(op, data, filter);
  const Tensor shift = prepared_bias(op, bias, data, shape[1]);
  const Tensor y = conv.data_grad(data, filter);
  return shift.defined() ? y + along_axis(shift, 1, y.rank()) : y;
}

}  // namespace volute
