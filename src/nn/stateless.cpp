// Layers that call one op, and have no parameters.
#include <volute/nn.hpp>
#include <volute/ops.hpp>

#include "nn/common.hpp"

namespace volute::nn {
namespace {

// The op, with all its arguments but the first.
template <class Op, class... Arguments>
auto with(Op op, Arguments... arguments) {
  return [op, ... arguments = std::move(arguments)](const Tensor& x) { return std::invoke(op, x, arguments...); };
}

template <class... Arguments>
auto on_batches(int dimensions, Arguments... arguments) {
  return [dimensions, pool = with(arguments...)](const Tensor& x) { return batched("pool", dimensions, x, pool); };
}

Tensor unflatten(const Tensor& x, int axis, const Shape& sizes) {
  static_cast<void>(x.size(axis));
  if (axis < 0) axis += x.rank();
  Shape shape = x.shape();
  shape.erase(axis);
  for (const std::int64_t size : sizes) shape.insert(axis++, size);
  return x.reshape(shape);
}

}  // namespace

Tensor batched(const char* op, int dimensions, const Tensor& x, const std::function<Tensor(const Tensor&)>& function) {
  if (x.rank() == dimensions + 2) return function(x);
  require(x.rank() == dimensions + 1, "{}: a {}-D layer takes {} or {} axes, not the shape {}", op, dimensions,
          dimensions + 1, dimensions + 2, x.shape());
  return function(x.unsqueeze(0)).squeeze(0);
}

ReLU::ReLU() : Lambda(relu) {}
ReLU6::ReLU6() : Lambda(relu6) {}
Hardtanh::Hardtanh(double min, double max) : Lambda(with(hardtanh, min, max), text("{}, {}", min, max)) {}
LeakyReLU::LeakyReLU(double negative_slope) : Lambda(with(leaky_relu, negative_slope), text("{}", negative_slope)) {}
ELU::ELU(double alpha) : Lambda(with(elu, alpha), text("{}", alpha)) {}
SELU::SELU() : Lambda(selu) {}
GELU::GELU(GeluApproximation approximate)
    : Lambda(with(gelu, approximate), approximate == GeluApproximation::tanh ? "tanh" : "") {}
SiLU::SiLU() : Lambda(silu) {}
Mish::Mish() : Lambda(mish) {}
Softplus::Softplus(double beta, double threshold)
    : Lambda(with(softplus, beta, threshold), text("{}, {}", beta, threshold)) {}
Sigmoid::Sigmoid() : Lambda(sigmoid) {}
LogSigmoid::LogSigmoid() : Lambda(log_sigmoid) {}
Tanh::Tanh() : Lambda(tanh) {}
Hardsigmoid::Hardsigmoid() : Lambda(hardsigmoid) {}
Hardswish::Hardswish() : Lambda(hardswish) {}
GLU::GLU(int axis) : Lambda(with(glu, axis), text("{}", axis)) {}
Softmax::Softmax(int axis) : Lambda(with(softmax, axis), text("{}", axis)) {}
LogSoftmax::LogSoftmax(int axis) : Lambda(with(log_softmax, axis), text("{}", axis)) {}

Identity::Identity() : Lambda(std::identity()) {}
Flatten::Flatten(int first, int last) : Lambda(with(&Tensor::flatten, first, last)) {}
Unflatten::Unflatten(int axis, const Shape& sizes)
    : Lambda(with(unflatten, axis, sizes), text("{}, {}", axis, sizes)) {}
Permute::Permute(const Ints& axes) : Lambda(with(&Tensor::permute, axes), to_string(axes)) {}
Pad::Pad(const std::vector<std::int64_t>& amounts, PaddingMode mode, Scalar value)
    : Lambda(with(pad, amounts, mode, value)) {}
Upsample::Upsample(const InterpolateOptions& options) : Lambda(with(interpolate, options)) {}
PixelShuffle::PixelShuffle(std::int64_t upscale_factor)
    : Lambda(with(pixel_shuffle, upscale_factor), text("{}", upscale_factor)) {}
PixelUnshuffle::PixelUnshuffle(std::int64_t downscale_factor)
    : Lambda(with(pixel_unshuffle, downscale_factor), text("{}", downscale_factor)) {}

Pool::Pool(int dimensions, const Ints& kernel_size, const MaxPoolOptions& options)
    : Lambda(on_batches(dimensions, max_pool, kernel_size, options), to_string(kernel_size)) {}
Pool::Pool(int dimensions, const Ints& kernel_size, const AvgPoolOptions& options)
    : Lambda(on_batches(dimensions, avg_pool, kernel_size, options), to_string(kernel_size)) {}
Pool::Pool(int dimensions, const Ints& output_size, Tensor (*adaptive_pool)(const Tensor&, const Ints&))
    : Lambda(on_batches(dimensions, adaptive_pool, output_size), to_string(output_size)) {}

Dropout::Dropout(double probability) : p(probability) {
  require(p >= 0 && p <= 1, "Dropout: expected a probability from 0 to 1, not {}", p);
}
Tensor Dropout::forward(const Tensor& x) const { return dropout(x, p, training()); }
std::string Dropout::settings() const { return text("{}", p); }
Tensor ChannelDropout::forward(const Tensor& x) const { return channel_dropout(x, p, training()); }
Tensor StochasticDepth::forward(const Tensor& x) const { return stochastic_depth(x, p, training()); }

}  // namespace volute::nn
