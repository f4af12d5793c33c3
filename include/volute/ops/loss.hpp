// Losses. They are computed in f32 or better, and under Autocast their results stay so.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>

namespace volute {

/// What becomes of the elements' losses.
enum class Reduction : std::uint8_t { none, mean, sum };

struct NllLossOptions {
  Tensor weight = {};                ///< [C]. The mean divides by the sum of the targets' weights.
  std::int64_t ignore_index = -100;  ///< Targets with this value count for nothing.
  Reduction reduction = Reduction::mean;
};

/// The negative of each target class's entry in log-probabilities [C] or [N, C, ...]. Targets lack the axis C.
VOLUTE_API Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options = {});

struct CrossEntropyOptions {
  Tensor weight = {};                ///< [C]. The mean divides by the sum of the targets' weights.
  std::int64_t ignore_index = -100;  ///< Targets with this value count for nothing.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;  ///< The share of each target that is spread over all classes.
};

/// For logits [C] or [N, C, ...]. Targets are class indices, without the axis C, or probabilities in the logits' shape.
VOLUTE_API Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options = {});

struct BinaryCrossEntropyOptions {
  Tensor weight = {};  ///< Scales each element's loss. It broadcasts, like pos_weight.
  Reduction reduction = Reduction::mean;
  Tensor pos_weight = {};  ///< Scales the loss of positive targets.
};

/// For logits, and probabilities in the same shape.
VOLUTE_API Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                                   const BinaryCrossEntropyOptions& options = {});

/// The squared and the absolute difference. Here and below the shapes must be equal: broadcasting hides mistakes.
VOLUTE_API Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::mean);
VOLUTE_API Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::mean);
/// Half the squared difference up to `delta`, and linear from there.
VOLUTE_API Tensor huber_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::mean,
                             double delta = 1);
/// huber_loss over `beta`, or l1_loss if that is 0.
VOLUTE_API Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::mean,
                                 double beta = 1);

}  // namespace volute
