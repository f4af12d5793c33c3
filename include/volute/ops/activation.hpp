// Activations. sigmoid and tanh are with the elementwise ops, and softmax with the reductions.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>

namespace volute {

/// max(x, 0).
VOLUTE_API Tensor relu(const Tensor& x);
/// x kept within [0, 6].
VOLUTE_API Tensor relu6(const Tensor& x);
/// x kept within two bounds, which are compiled into kernels. Use clamp for bounds that change.
VOLUTE_API Tensor hardtanh(const Tensor& x, double min = -1, double max = 1);
/// x if it is positive, and otherwise x times the slope.
VOLUTE_API Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// The same, with a learned slope [1], or [C] for axis 1.
VOLUTE_API Tensor prelu(const Tensor& x, const Tensor& weight);
/// x if it is positive, and otherwise alpha * (exp(x) - 1).
VOLUTE_API Tensor elu(const Tensor& x, double alpha = 1);
/// elu with the constants that keep activations normalised.
VOLUTE_API Tensor selu(const Tensor& x);

/// How gelu computes the normal distribution function: by erf, or by the tanh formula.
enum class GeluApproximation : std::uint8_t { none, tanh };

/// x times the normal distribution function of x.
VOLUTE_API Tensor gelu(const Tensor& x, GeluApproximation approximate = GeluApproximation::none);
/// x * sigmoid(x).
VOLUTE_API Tensor silu(const Tensor& x);
/// x * tanh(softplus(x)).
VOLUTE_API Tensor mish(const Tensor& x);
/// log(1 + exp(beta * x)) / beta, or x where beta * x is over the threshold.
VOLUTE_API Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);
/// log(sigmoid(x)), without overflow.
VOLUTE_API Tensor log_sigmoid(const Tensor& x);
/// relu6(x + 3) / 6.
VOLUTE_API Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x).
VOLUTE_API Tensor hardswish(const Tensor& x);
/// The first half of an axis times the sigmoid of the second.
VOLUTE_API Tensor glu(const Tensor& x, int axis = -1);

}  // namespace volute
