#include "matrices.hpp"

#include <algorithm>

namespace volute::cuda {
namespace {

// The stride of an axis of size 1 means nothing.
Factor factor_of(const vl_tensor& tensor, int depth_axis) {
  const int inner = tensor.shape[2] == 1 ? (tensor.strides[1] == 1 ? 1 : 2) : tensor.strides[2] == 1 ? 2 : 1;
  const int outer = 3 - inner;
  return {inner == depth_axis, tensor.shape[outer] == 1 ? tensor.shape[inner] : tensor.strides[outer],
          tensor.strides[0]};
}

}  // namespace

std::optional<Matrices> matrices_of(const vl_op& op) {
  if (op.kind == VL_MATMUL) {
    const int64_t* y = op.outputs[0].shape;
    return Matrices{y[0], y[1], y[2], op.inputs[0].shape[2], {factor_of(op.inputs[0], 2), factor_of(op.inputs[1], 1)}};
  }
  const vl_window& window = op.conv.window;
  const bool pointwise = backend::volume(window.kernel) == 1 && std::ranges::equal(window.input, window.output) &&
                         backend::volume(window.stride) == 1;
  if (!pointwise || op.conv.groups != 1) return std::nullopt;
  const int64_t pixels = op.conv.batch * backend::volume(window.input);
  const int64_t in = op.conv.in_channels;
  const int64_t out = op.conv.out_channels;
  if (op.kind == VL_CONV_FORWARD) return Matrices{1, pixels, out, in, {{{true, in}, {true, in}}}};
  if (op.kind == VL_CONV_DATA_GRAD) return Matrices{1, pixels, in, out, {{{true, out}, {false, in}}}};
  return Matrices{1, out, in, pixels, {{{false, out}, {false, in}}}};
}

}  // namespace volute::cuda
