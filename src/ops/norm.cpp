#include <volute/ops/join.hpp>
#include <volute/ops/norm.hpp>
#include <volute/ops/reduce.hpp>

#include <array>
#include <bit>

#include "core/hash.hpp"
#include "ops/common.hpp"

namespace volute {
namespace {

struct Moments {
  Tensor mean;
  Tensor variance;  // Biased.
};

Moments moments(const Tensor& x, std::uint32_t axes) {
  return {mean_over(x, axes, wide(x.dtype())), variance_over(x, axes, wide(x.dtype()))};
}

Tensor times(const Tensor& x, const Tensor& weight) {
  return weight.defined() ? multiply(x, weight, wide(x.dtype())) : x;
}

// (x - mean) * scale + shift, where only x has a value for each element. The shift may be undefined.
Tensor affine(const Tensor& x, const Tensor& mean, const Tensor& scale, const Tensor& shift, DType dtype) {
  // 16-bit data is far coarser than what taking the mean out afterwards loses, and that saves a step for each element.
  if (x.dtype() != mean.dtype())
    return fma(x, scale, shift.defined() ? fma(-mean, scale, shift, mean.dtype()) : -mean * scale, dtype);
  return shift.defined() ? fma(x - mean, scale, shift, dtype) : multiply(x - mean, scale, dtype);
}

// Normalises rows by their own moments. The weight and bias broadcast to x.
class Normalization {
 public:
  // If `groups` is not 0, the rows of each group of channels share their moments.
  Normalization(std::uint32_t axes, double eps, std::int64_t groups = 0) : axes_(axes), eps_(eps), groups_(groups) {}

  [[nodiscard]] Moments moments_of(const Tensor& x) const {
    Moments own = moments(x, axes_);
    if (groups_ == 0) return own;
    const Tensor mean = shared(own.mean);
    return {mean, shared(own.variance + square(own.mean - mean))};
  }

  // `given` has no history: the rule below accounts for it.
  Tensor operator()(const Tensor& x, const Moments& given, const Tensor& weight, const Tensor& bias) const {
    const Tensor inverse = rsqrt(given.variance + eps_);
    Tensor y = values(x, given.mean, inverse, weight, bias);
    autograd::attach("norm", {&y, 1}, std::array{x, weight, bias}, std::array{x, given.mean, inverse, weight},
                     [*this](const autograd::Step& step) { backward(step); });
    return y;
  }

 private:
  // Each channel's value becomes the mean of its group's.
  [[nodiscard]] Tensor shared(const Tensor& values) const {
    if (groups_ == 0) return values;
    const Shape shape{values.size(0), groups_, values.size(1) / groups_};
    return values.reshape(shape).mean(2, true).expand(shape).reshape(values.shape());
  }

  // Whether a tensor that lines up with x's last axes has one value for each row.
  [[nodiscard]] bool is_per_row(const Tensor& weight, int rank) const {
    return !weight.defined() || row_length(weight.shape(), axes_ >> (rank - weight.rank())) == 1;
  }

  Tensor values(const Tensor& x, const Tensor& mean, const Tensor& inverse, const Tensor& weight,
                const Tensor& bias) const {
    const NoGrad no_grad;
    if (is_per_row(weight, x.rank()) && is_per_row(bias, x.rank()))
      return affine(x, mean, times(inverse, weight), bias, x.dtype());
    const Tensor unit = affine(x, mean, inverse, {}, mean.dtype());
    return bias.defined() ? fma(unit, weight.defined() ? Operand(weight) : 1, bias, x.dtype())
                          : multiply(unit, weight, x.dtype());
  }

  void backward(const autograd::Step& step) const {
    const Tensor& x = step.saved[0];
    const Tensor& weight = step.saved[3];
    const Tensor& dy = step.output_grads[0];
    Tensor mean = step.saved[1];
    Tensor inverse = step.saved[2];
    if (grad_enabled()) {  // A higher derivative must see that these depend on x.
      const Moments again = moments_of(x);
      mean = again.mean;
      inverse = rsqrt(again.variance + eps_);
    }
    const DType dtype = mean.dtype();
    // A weight that is the same along each row moves out of the sums, which then give its gradient too.
    const bool outside = is_per_row(weight, x.rank());
    const Tensor g = outside ? dy : times(dy, weight);
    const Tensor centred = subtract(x, mean, dtype);
    const Tensor total = sum_over(g, axes_, dtype);
    const Tensor correlation = sum_over(multiply(g, centred, dtype), axes_, dtype) * inverse;
    if (step.needed[0] != 0) {
      const auto scaled = [&](const Tensor& values) { return outside ? times(values, weight) : values; };
      const Tensor share = inverse * (-1 / static_cast<double>(row_length(x.shape(), axes_)));
      const Tensor slope = share * inverse * shared(scaled(correlation));
      step.input_grads[0] =
          fma(g, scaled(inverse), affine(x, mean, slope, share * shared(scaled(total)), dtype), x.dtype());
    }
    if (step.needed[1] != 0) step.input_grads[1] = outside ? correlation : multiply(dy, centred * inverse, dtype);
    if (step.needed[2] != 0) step.input_grads[2] = outside && weight.defined() ? total : dy;
  }

  std::uint32_t axes_;
  double eps_;
  std::int64_t groups_;
};

void expect_shape(const char* op, const Tensor& x, const Shape& shape, std::initializer_list<Tensor> others) {
  expect_floating(op, x);
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.shape() == shape, "{}: expected weights and statistics of shape {} for an input of shape {}, not {}",
            op, shape, x.shape(), other.shape());
    runtime::expect_one_device(op, x, other);
  }
}

void expect_channels(const char* op, const Tensor& x, std::initializer_list<Tensor> others) {
  require(x.rank() >= 2, "{}: expected [N, C, ...], not the shape {}", op, x.shape());
  expect_shape(op, x, x.size(1), others);
}

Tensor per_channel(const Tensor& values, const Tensor& x) {
  return values.defined() ? along_axis(values, 1, x.rank()) : values;
}

// `count` is how many values each variance is of.
void track(const Buffer& mean, const Buffer& variance, const Moments& batch, const Operand& count, double momentum) {
  const NoGrad no_grad;
  if (mean.defined()) mean.update(lerp(mean, batch.mean.flatten(), momentum));
  if (!variance.defined()) return;
  const Operand unbiasing =
      count.number() ? Operand(count.number()->real() / (count.number()->real() - 1)) : count / (count - 1);
  variance.update(lerp(variance, batch.variance.flatten() * unbiasing, momentum));
}

Tensor with_running_statistics(const char* op, const Tensor& x, const Tensor& mean, const Tensor& variance,
                               const Tensor& weight, const Tensor& bias, double eps) {
  require(mean.defined() && variance.defined(), "{}: running statistics are needed outside training", op);
  const DType dtype = wide(x.dtype());
  const auto scale = [&] { return times(rsqrt(add(variance, eps, dtype)), weight); };
  if (autograd::tracks(x) || autograd::tracks(weight) || autograd::tracks(bias)) {
    return affine(x, per_channel(mean.to(dtype), x), per_channel(scale(), x), per_channel(bias, x), x.dtype());
  }
  const std::uint64_t tag = Hash().add(std::bit_cast<std::uint64_t>(eps), dtype, x.rank()).value();
  const auto column = [&](const Tensor& values) { return along_axis(values, 0, x.rank() - 1); };
  const Tensor factor = runtime::derived(tag, {variance, weight}, [&] { return column(scale()); });
  const Tensor shift = runtime::derived(tag, {factor, mean, bias}, [&] {
    return fma(column(-mean), factor, bias.defined() ? Operand(column(bias)) : 0, dtype);
  });
  return runtime::scale_channels(x, factor, shift);
}

// The plain formula, whose gradient passes through the sums over the processes.
Tensor across_processes(const Tensor& x, const Buffer& running_mean, const Buffer& running_var, const Tensor& weight,
                        const Tensor& bias, const BatchNormOptions& options) {
  const Function sum{"batch_norm",
                     [add = options.sum_across](const auto& inputs, auto&) { return std::vector{add(inputs[0])}; },
                     [add = options.sum_across](const auto& grads, const auto&) { return std::vector{add(grads[0])}; }};
  const DType dtype = wide(x.dtype());
  const Tensor own = full(1, row_length(x.shape(), ~2U), {dtype, x.device()});
  const std::vector<Tensor> totals = split(sum({cat({sum_over(x, ~2U, dtype).flatten(), own})})[0], {x.size(1), 1});
  const Tensor count = totals[1].detach();
  const Tensor mean = per_channel(totals[0] / count, x);
  const Tensor variance = sum({sum_over(square(subtract(x, mean, dtype)), ~2U, dtype)})[0] / count;
  {
    const UpdateIf enough(count > 1);
    track(running_mean, running_var, {mean, variance}, count, options.momentum);
  }
  return affine(x, mean, times(rsqrt(variance + options.eps), per_channel(weight, x)), per_channel(bias, x), x.dtype());
}

// It keeps the weight and bias in the history, so that they get gradients of zero.
Tensor of_nothing(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor y = times(x, per_channel(weight, x));
  return (bias.defined() ? y + per_channel(bias, x) : y).to(x.dtype());
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Buffer& running_mean, const Buffer& running_var, const Tensor& weight,
                  const Tensor& bias, const BatchNormOptions& options) {
  constexpr const char* op = "batch_norm";
  expect_channels(op, x, {running_mean, running_var, weight, bias});
  if (!options.training) return with_running_statistics(op, x, running_mean, running_var, weight, bias, options.eps);
  if (options.sum_across) return across_processes(x, running_mean, running_var, weight, bias, options);
  if (x.numel() == 0) return of_nothing(x, weight, bias);
  const std::uint32_t axes = axis_bits(op, {}, x.rank()) & ~2U;
  const std::int64_t count = row_length(x.shape(), axes);
  require(count > 1, "{}: training needs more than one value for each channel, and the input has the shape {}", op,
          x.shape());
  const Moments batch = moments(x.detach(), axes);
  Tensor y = Normalization(axes, options.eps)(x, batch, per_channel(weight, x), per_channel(bias, x));
  track(running_mean, running_var, batch, count, options.momentum);
  return y;
}

Tensor instance_norm(const Tensor& x, const Buffer& running_mean, const Buffer& running_var, const Tensor& weight,
                     const Tensor& bias, const InstanceNormOptions& options) {
  constexpr const char* op = "instance_norm";
  expect_channels(op, x, {running_mean, running_var, weight, bias});
  if (!options.use_input_stats)
    return with_running_statistics(op, x, running_mean, running_var, weight, bias, options.eps);
  if (x.numel() == 0) return of_nothing(x, weight, bias);
  const std::uint32_t axes = axis_bits(op, {}, x.rank()) & ~3U;
  const std::int64_t count = row_length(x.shape(), axes);
  require(count > 1, "{}: it needs more than one value for each channel of a sample, and the input has the shape {}",
          op, x.shape());
  const Moments each = moments(x.detach(), axes);
  track(running_mean, running_var, {each.mean.mean(0), each.variance.mean(0)}, count, options.momentum);
  return Normalization(axes, options.eps)(x, each, per_channel(weight, x), per_channel(bias, x));
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const int first = x.rank() - normalized_shape.size();
  require(
      !normalized_shape.empty() && first >= 0 && Shape(x.shape().begin() + first, x.shape().end()) == normalized_shape,
      "layer_norm: the shape {} does not end in {}", x.shape(), normalized_shape);
  expect_shape("layer_norm", x, normalized_shape, {weight, bias});
  const std::uint32_t axes = (1U << x.rank()) - (1U << first);
  return Normalization(axes, eps)(x, moments(x.detach(), axes), weight, bias);
}

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  expect_channels("group_norm", x, {weight, bias});
  require(groups > 0 && x.size(1) % groups == 0, "group_norm: {} channels do not make {} groups", x.size(1), groups);
  if (x.numel() == 0) return of_nothing(x, weight, bias);
  const Normalization normalization(axis_bits("group_norm", {}, x.rank()) & ~3U, eps, groups);
  return normalization(x, normalization.moments_of(x.detach()), per_channel(weight, x), per_channel(bias, x));
}

Tensor normalize(const Tensor& x, double p, int axis, double eps) {
  expect_floating("normalize", x);
  return (x / clamp(norm(wide(x), p, axis, true), eps)).to(x.dtype());
}

}  // namespace volute
