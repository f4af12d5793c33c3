// Layers that zero parts of their input at random in training, and scale the rest to keep the mean.
#pragma once

#include <volute/nn/module.hpp>

#include <string>

namespace volute::nn {

/// Drops single elements.
class VOLUTE_API Dropout : public Layer {
 public:
  double p;  ///< The chance of being dropped.

  explicit Dropout(double probability = 0.5);

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;
};

/// Drops whole channels of [N, C, ...].
struct VOLUTE_API ChannelDropout : Dropout {
  using Dropout::Dropout;
  Tensor forward(const Tensor& x) const override;
};
using Dropout1d = ChannelDropout;
using Dropout2d = ChannelDropout;
using Dropout3d = ChannelDropout;

/// Drops whole samples of [N, ...]. It ends a residual branch.
struct VOLUTE_API StochasticDepth : Dropout {
  using Dropout::Dropout;
  Tensor forward(const Tensor& x) const override;
};

}  // namespace volute::nn
