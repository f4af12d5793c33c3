// Layers that call one op with a weight of their own.
#include <volute/nn.hpp>
#include <volute/ops.hpp>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::nn {
namespace {

// [first, second / groups, kernel...].
Shape filter_shape(const char* op, int dimensions, std::int64_t first, std::int64_t second, const Ints& kernel_size,
                   std::int64_t groups) {
  require(dimensions >= 1 && dimensions <= 3, "{}: expected 1 to 3 dimensions, not {}", op, dimensions);
  require(first > 0 && second > 0 && groups > 0 && first % groups == 0 && second % groups == 0,
          "{}: {} and {} channels do not make {} groups", op, first, second, groups);
  Shape shape{first, second / groups};
  for (const std::int64_t size : per_dimension(op, "kernel size", kernel_size, dimensions, 1)) shape.push_back(size);
  return shape;
}

template <class Options>
void initialize(Weighted& layer, const Shape& shape, std::int64_t outputs, const Options& options) {
  const std::int64_t fan = Shape(shape.begin() + 1, shape.end()).numel();
  layer.weight = uniform_parameter(shape, fan, options.dtype, options.device);
  if (options.bias) layer.bias = uniform_parameter(outputs, fan, options.dtype, options.device);
}

template <class Options>
std::string describe(std::int64_t in, std::int64_t out, const Shape& filter, const Options& options,
                     const Weighted& layer) {
  return text("{}, {}, kernel {}{}{}{}{}", in, out, Shape(filter.begin() + 2, filter.end()),
              options.stride.numel() > 1 ? text(", stride {}", options.stride) : "",
              options.dilation.numel() > 1 ? text(", dilation {}", options.dilation) : "",
              options.groups > 1 ? text(", {} groups", options.groups) : "", layer.bias.defined() ? "" : ", no bias");
}

}  // namespace

ConvBase::ConvBase(int dimensions, std::int64_t in_channels, std::int64_t out_channels, const Ints& kernel_size,
                   const ConvOptions& options)
    : shape_(filter_shape("Conv", dimensions, out_channels, in_channels, kernel_size, options.groups)),
      options_{options.stride, options.padding,      options.dilation,
               options.groups, options.padding_mode, options.padding_value} {
  initialize(*this, shape_, out_channels, options);
}

Tensor ConvBase::forward(const Tensor& x) const {
  return batched("conv", shape_.size() - 2, x,
                 [this](const Tensor& batch) { return conv(batch, effective_weight(), bias, options_); });
}

std::string ConvBase::settings() const {
  return describe(shape_[1] * options_.groups, shape_[0], shape_, options_, *this);
}

ConvTransposeBase::ConvTransposeBase(int dimensions, std::int64_t in_channels, std::int64_t out_channels,
                                     const Ints& kernel_size, const ConvTransposeOptions& options)
    : shape_(filter_shape("ConvTranspose", dimensions, in_channels, out_channels, kernel_size, options.groups)),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {
  initialize(*this, shape_, out_channels, options);
}

Tensor ConvTransposeBase::forward(const Tensor& x) const {
  return batched("conv_transpose", shape_.size() - 2, x,
                 [this](const Tensor& batch) { return conv_transpose(batch, effective_weight(), bias, options_); });
}

std::string ConvTransposeBase::settings() const {
  return describe(shape_[0], shape_[1] * options_.groups, shape_, options_, *this);
}

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options)
    : in_features_(in_features), out_features_(out_features) {
  require(in_features >= 0 && out_features >= 0, "Linear: expected sizes that are not negative, not {} and {}",
          in_features, out_features);
  initialize(*this, {out_features, in_features}, out_features, options);
}

Tensor Linear::forward(const Tensor& x) const { return linear(x, effective_weight(), bias); }
std::string Linear::settings() const {
  return text("{}, {}{}", in_features_, out_features_, bias.defined() ? "" : ", no bias");
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingOptions& options)
    : shape_{num_embeddings, embedding_dim}, padding_idx_(options.padding_idx) {
  Tensor rows = randn(shape_, {options.dtype, options.device});
  if (const auto row = padding_idx_) {
    require(*row >= -num_embeddings && *row < num_embeddings,
            "Embedding: the padding index {} is out of range for {} rows", *row, num_embeddings);
    rows.set({{*row, *row == -1 ? num_embeddings : *row + 1}}, 0);
  }
  weight = Parameter(rows);
}

Tensor Embedding::forward(const Tensor& index) const { return embedding(index, effective_weight(), padding_idx_); }
std::string Embedding::settings() const { return text("{}, {}", shape_[0], shape_[1]); }

PReLU::PReLU(std::int64_t num_parameters, const PReLUOptions& options)
    : weight(full(num_parameters, options.init, {options.dtype, options.device})) {}

Tensor PReLU::forward(const Tensor& x) const { return prelu(x, weight); }

void PReLU::list_members(Members& members) const {
  members.add("weight", weight);
  Layer::list_members(members);
}

}  // namespace volute::nn
