#include <volute/ops/activation.hpp>
#include <volute/ops/loss.hpp>
#include <volute/ops/reduce.hpp>

#include "ops/common.hpp"

namespace volute {
namespace {

// `like` gives the result's dtype. A mean divides by the sum of `weights`, if they are defined.
Tensor reduced(const Tensor& losses, Reduction reduction, DType like, const Tensor& weights = {}) {
  if (reduction == Reduction::none) return losses.to(summed(like));
  if (reduction == Reduction::sum) return losses.sum().to(summed(like));
  return (weights.defined() ? losses.sum() / weights.sum() : losses.mean()).to(summed(like));
}

// The axis of classes.
int check_classes(const char* op, const Tensor& scores, const Tensor& target, const Tensor& weight) {
  expect_floating(op, scores);
  require(scores.rank() > 0, "{}: expected scores with an axis of classes", op);
  runtime::expect_one_device(op, scores, target);
  const int axis = scores.rank() > 1 ? 1 : 0;
  if (weight.defined())
    require(weight.shape() == Shape(scores.size(axis)),
            "{}: expected a weight for each of {} classes, not the shape {}", op, scores.size(axis), weight.shape());
  return axis;
}

Tensor weighted(const Tensor& scores, const Tensor& weight, int axis) {
  return weight.defined() ? scores * along_axis(weight, axis, scores.rank()) : scores;
}

// The log probabilities are the scores less the `normalizer`, if that is defined. Leaving the two apart saves a pass
// over the scores in each direction. A mask picks each target's entry, since unlike a gather it fuses with what is
// before it.
Tensor of_labels(const char* op, const Tensor& scores, const Tensor& normalizer, const Tensor& target,
                 const CrossEntropyOptions& options, DType like) {
  const int axis = check_classes(op, scores, target, options.weight);
  const std::int64_t classes = scores.size(axis);
  Shape expected = scores.shape();
  expected.erase(axis);
  require(target.shape() == expected && !is_floating(target.dtype()) && target.dtype() != DType::boolean,
          "{}: expected integer targets of shape {} for scores of shape {}, not {} of shape {}", op, expected,
          scores.shape(), target.dtype(), target.shape());
  const Tensor ignored = target == options.ignore_index;
  const Tensor labels = zero_where(ignored, target.to(DType::i64));
  if (!runtime::is_plainly_within(target, classes)) runtime::check_indices(op, labels, classes);
  // Floats are quicker to compare.
  const DType place = classes <= 1 << 24 ? DType::f32 : DType::i64;
  const Tensor places = arange(classes, {.device = target.device()}).to(place);
  const Tensor others = along_axis(places, axis, scores.rank()) != labels.to(place).unsqueeze(axis);
  const Tensor weight = options.weight.defined() ? options.weight.to(scores.dtype()) : Tensor();
  const Tensor weights = weight.defined() ? zero_where(ignored, take(weight, 0, labels.flatten()).reshape(expected))
                                          : map(op, VL_WHERE, scores.dtype(), {ignored, Literal{0}, Literal{1}});
  const Tensor picked = zero_where(others, scores).sum(axis);
  Tensor losses = normalizer.defined() ? normalizer - picked : -picked;
  if (weight.defined()) losses *= weights;
  if (options.label_smoothing > 0) {
    const Tensor all =
        (weight.defined() ? normalizer * weight.mean() : normalizer) - weighted(scores, weight, axis).mean(axis);
    losses = lerp(losses, all, options.label_smoothing);
  }
  return reduced(zero_where(ignored, losses), options.reduction, like, weights);
}

void check_target(const char* op, const Tensor& x, const Tensor& target) {
  require(x.shape() == target.shape(), "{}: the input has the shape {}, and the target {}", op, x.shape(),
          target.shape());
  expect_floating(op, x);
  runtime::expect_one_device(op, x, target);
}

Tensor difference(const char* op, const Tensor& x, const Tensor& target) {
  check_target(op, x, target);
  return subtract(x, target, wide(promote(x.dtype(), target.dtype())));
}

Tensor huber(const Tensor& gap, double delta) {
  const Tensor size = abs(gap);
  return where(size < delta, square(gap) * 0.5, fma(size, delta, -0.5 * delta * delta));
}

}  // namespace

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options) {
  expect_floating("nll_loss", log_probabilities);
  return of_labels("nll_loss", wide(log_probabilities), {}, target,
                   {options.weight, options.ignore_index, options.reduction}, log_probabilities.dtype());
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr const char* op = "cross_entropy";
  const int axis = check_classes(op, logits, target, options.weight);
  const double smoothing = options.label_smoothing;
  require(smoothing >= 0 && smoothing <= 1, "{}: expected label smoothing from 0 to 1, not {}", op, smoothing);
  if (!is_floating(target.dtype())) {
    const DType dtype = wide(logits.dtype());
    const Tensor scores =
        subtract(logits, runtime::reduce(logits.numel() > 0 ? VL_MAX : VL_SUM, logits, 1U << axis, dtype), dtype);
    return of_labels(op, scores, log(exp(scores).sum(axis)), target, options, logits.dtype());
  }
  const Tensor log_probabilities = log_softmax(wide(logits), axis);
  require(target.shape() == logits.shape(),
          "{}: floating targets are probabilities, and need the logits' shape {}, not {}", op, logits.shape(),
          target.shape());
  const Tensor shares =
      fma(target, smoothing - 1, -smoothing / static_cast<double>(logits.size(axis)), wide(logits.dtype()));
  return reduced((weighted(log_probabilities, options.weight, axis) * shares).sum(axis), options.reduction,
                 logits.dtype());
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  check_target(op, logits, target);
  expect_broadcast(op, "weight", options.weight, logits.shape());
  expect_broadcast(op, "pos_weight", options.pos_weight, logits.shape());
  const Tensor x = wide(logits);
  const Tensor t = target.to(x.dtype());
  const Tensor likelihood =
      options.pos_weight.defined() ? log_sigmoid(x) * fma(options.pos_weight - 1, t, 1) : log_sigmoid(x);
  const Tensor losses = fma(1 - t, x, -likelihood);
  return reduced(options.weight.defined() ? losses * options.weight : losses, options.reduction, logits.dtype());
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return reduced(pow(difference("mse_loss", x, target), 2), reduction, promote(x.dtype(), target.dtype()));
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return reduced(abs(difference("l1_loss", x, target)), reduction, promote(x.dtype(), target.dtype()));
}

Tensor huber_loss(const Tensor& x, const Tensor& target, Reduction reduction, double delta) {
  require(delta > 0, "huber_loss: expected a positive delta, not {}", delta);
  return reduced(huber(difference("huber_loss", x, target), delta), reduction, promote(x.dtype(), target.dtype()));
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, Reduction reduction, double beta) {
  require(beta >= 0, "smooth_l1_loss: expected a beta that is not negative, not {}", beta);
  if (beta == 0) return l1_loss(x, target, reduction);
  return reduced(huber(difference("smooth_l1_loss", x, target), beta) / beta, reduction,
                 promote(x.dtype(), target.dtype()));
}

}  // namespace volute
