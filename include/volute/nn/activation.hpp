// The activations, as layers.
#pragma once

#include <volute/nn/containers.hpp>
#include <volute/ops/activation.hpp>

#include <cstdint>

namespace volute::nn {

/// max(x, 0).
struct VOLUTE_API ReLU : Lambda {
  ReLU();
};

/// x kept within [0, 6].
struct VOLUTE_API ReLU6 : Lambda {
  ReLU6();
};

/// x kept within two bounds.
struct VOLUTE_API Hardtanh : Lambda {
  explicit Hardtanh(double min = -1, double max = 1);
};

/// x if it is positive, and otherwise x times the slope.
struct VOLUTE_API LeakyReLU : Lambda {
  explicit LeakyReLU(double negative_slope = 0.01);
};

/// x if it is positive, and otherwise alpha * (exp(x) - 1).
struct VOLUTE_API ELU : Lambda {
  explicit ELU(double alpha = 1);
};

/// ELU with the constants that keep activations normalised.
struct VOLUTE_API SELU : Lambda {
  SELU();
};

/// x times the normal distribution function of x.
struct VOLUTE_API GELU : Lambda {
  explicit GELU(GeluApproximation approximate = GeluApproximation::none);
};

/// x * sigmoid(x).
struct VOLUTE_API SiLU : Lambda {
  SiLU();
};

/// x * tanh(softplus(x)).
struct VOLUTE_API Mish : Lambda {
  Mish();
};

/// log(1 + exp(beta * x)) / beta.
struct VOLUTE_API Softplus : Lambda {
  explicit Softplus(double beta = 1, double threshold = 20);
};

/// 1 / (1 + exp(-x)).
struct VOLUTE_API Sigmoid : Lambda {
  Sigmoid();
};

/// log(sigmoid(x)).
struct VOLUTE_API LogSigmoid : Lambda {
  LogSigmoid();
};

/// The hyperbolic tangent.
struct VOLUTE_API Tanh : Lambda {
  Tanh();
};

/// relu6(x + 3) / 6.
struct VOLUTE_API Hardsigmoid : Lambda {
  Hardsigmoid();
};

/// x * hardsigmoid(x).
struct VOLUTE_API Hardswish : Lambda {
  Hardswish();
};

/// The first half of an axis times the sigmoid of the second.
struct VOLUTE_API GLU : Lambda {
  explicit GLU(int axis = -1);
};

/// exp(x) scaled to sum to 1 along an axis.
struct VOLUTE_API Softmax : Lambda {
  explicit Softmax(int axis);
};

/// The logarithm of Softmax.
struct VOLUTE_API LogSoftmax : Lambda {
  explicit LogSoftmax(int axis);
};

struct PReLUOptions {
  double init = 0.25;  ///< The slope at the start.
  DType dtype = DType::f32;
  Device device = {};
};

/// LeakyReLU with a learned slope: one in all, or one for each channel.
class VOLUTE_API PReLU : public Layer {
 public:
  Parameter weight;

  explicit PReLU(std::int64_t num_parameters = 1, const PReLUOptions& options = {});

  Tensor forward(const Tensor& x) const override;
  void list_members(Members& members) const override;
};

}  // namespace volute::nn
