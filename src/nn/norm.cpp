#include <volute/nn/init.hpp>
#include <volute/nn/norm.hpp>
#include <volute/ops.hpp>

#include "nn/common.hpp"

namespace volute::nn {

Norm::Norm(const Shape& shape, double epsilon, bool affine, const TensorOptions& options) : eps(epsilon) {
  if (!affine) return;
  weight = Parameter(ones(shape, options));
  bias = Parameter(zeros(shape, options));
}

void Norm::list_members(Members& members) const {
  members.add_each("weight, bias", weight, bias);
  Layer::list_members(members);
}

template <class Options>
RunningNorm::RunningNorm(int dimensions, std::int64_t channels, const Options& options)
    : Norm(channels, options.eps, options.affine, {options.dtype, options.device}),
      momentum(options.momentum),
      dimensions_(dimensions),
      channels_(channels) {
  if (!options.track_running_stats) return;
  running_mean = Buffer(zeros(channels, {options.dtype, options.device}));
  running_var = Buffer(ones(channels, {options.dtype, options.device}));
  num_batches_tracked = Buffer(zeros({}, {DType::i64, options.device}));
}

void RunningNorm::reset_running_stats() const {
  if (!running_mean.defined()) return;
  init::constant(running_mean, 0);
  init::constant(running_var, 1);
  init::constant(num_batches_tracked, 0);
}

void RunningNorm::list_members(Members& members) const {
  members.add_each("running_mean, running_var, num_batches_tracked", running_mean, running_var, num_batches_tracked);
  Norm::list_members(members);
}

std::string RunningNorm::settings() const { return text("{}", channels_); }

BatchNormBase::BatchNormBase(int dimensions, std::int64_t channels, const BatchNormOptions& options)
    : RunningNorm(dimensions, channels, options) {}

Tensor BatchNormBase::forward(const Tensor& x) const {
  require(x.rank() == dimensions_ + 2 || (x.rank() == 2 && dimensions_ == 1),
          "batch_norm: a {}-D layer takes {} axes, not the shape {}", dimensions_, dimensions_ + 2, x.shape());
  const bool tracks = training() && running_mean.defined();
  const double share =
      momentum || !tracks ? momentum.value_or(0) : 1 / (num_batches_tracked.value().item<double>() + 1);
  Tensor y = batch_norm(x, running_mean, running_var, weight, bias,
                        {training() || !running_mean.defined(), share, eps, training() ? sum_across : nullptr});
  if (tracks && (x.numel() > 0 || sum_across)) num_batches_tracked.update(num_batches_tracked + 1);
  return y;
}

InstanceNormBase::InstanceNormBase(int dimensions, std::int64_t channels, const InstanceNormOptions& options)
    : RunningNorm(dimensions, channels, options) {}

Tensor InstanceNormBase::forward(const Tensor& x) const {
  return batched("instance_norm", dimensions_, x, [this](const Tensor& batch) {
    return instance_norm(batch, running_mean, running_var, weight, bias,
                         {training() || !running_mean.defined(), momentum.value_or(0), eps});
  });
}

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : Norm(normalized_shape, options.eps, options.elementwise_affine, {options.dtype, options.device}),
      shape_(normalized_shape) {
  if (!options.bias) bias = {};
}

Tensor LayerNorm::forward(const Tensor& x) const { return layer_norm(x, shape_, weight, bias, eps); }
std::string LayerNorm::settings() const { return to_string(shape_); }

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options)
    : Norm(channels, options.eps, options.affine, {options.dtype, options.device}),
      groups_(groups),
      channels_(channels) {
  require(groups > 0 && channels % groups == 0, "GroupNorm: {} channels do not make {} groups", channels, groups);
}

Tensor GroupNorm::forward(const Tensor& x) const { return group_norm(x, groups_, weight, bias, eps); }
std::string GroupNorm::settings() const { return text("{}, {}", groups_, channels_); }

}  // namespace volute::nn
