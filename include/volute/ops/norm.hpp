// Normalisation. Statistics are computed in f32 or better, and results have x's dtype. Weights and biases are optional.
#pragma once

#include <volute/cell.hpp>
#include <volute/tensor.hpp>

#include <cstdint>
#include <functional>

namespace volute {

struct BatchNormOptions {
  bool training = false;  ///< Uses the batch's own statistics, and moves the running ones towards them.
  double momentum = 0.1;
  double eps = 1e-5;
  /// Makes the batch span several processes. It sums a small tensor over them, forward and backward.
  std::function<Tensor(const Tensor&)> sum_across = {};
};

/// Normalises each channel of x [N, C, ...]. The other tensors are [C]. In training the buffers may be missing.
VOLUTE_API Tensor batch_norm(const Tensor& x, const Buffer& running_mean, const Buffer& running_var,
                             const Tensor& weight = {}, const Tensor& bias = {}, const BatchNormOptions& options = {});

struct InstanceNormOptions {
  bool use_input_stats = true;  ///< Otherwise the running statistics are used.
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Normalises each channel of each sample of x [N, C, ...]. The other tensors are [C].
VOLUTE_API Tensor instance_norm(const Tensor& x, const Buffer& running_mean = {}, const Buffer& running_var = {},
                                const Tensor& weight = {}, const Tensor& bias = {},
                                const InstanceNormOptions& options = {});

/// Normalises over the last axes of x. They, the weight and the bias have `normalized_shape`.
VOLUTE_API Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                             const Tensor& bias = {}, double eps = 1e-5);

/// Normalises each group of channels in each sample of x [N, C, ...]. The weight and bias are [C].
VOLUTE_API Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                             double eps = 1e-5);

/// x over its norm of order p along an axis, or over eps if that is greater.
VOLUTE_API Tensor normalize(const Tensor& x, double p = 2, int axis = 1, double eps = 1e-12);

}  // namespace volute
