// The three passes of a zero-padded convolution whose arguments have been checked. Each is the others' gradient.
#pragma once

#include <volute/ops/conv.hpp>

namespace volute {

/// Lists hold one number for each dimension.
struct Convolution {
  Tensor forward(const Tensor& x, const Tensor& w, const Tensor& bias = {}) const;
  Tensor data_grad(const Tensor& dy, const Tensor& w) const;
  Tensor weight_grad(const Tensor& dy, const Tensor& x) const;

  /// The gradients as forward convolutions, for a backend that declines them.
  Tensor lowered_data_grad(const Tensor& dy, const Tensor& w) const;
  Tensor lowered_weight_grad(const Tensor& dy, const Tensor& x) const;

  /// The cells that the filter spans in a dimension.
  [[nodiscard]] std::int64_t reach(int dimension) const {
    return (weight[dimension + 2] - 1) * dilation[dimension] + 1;
  }
  [[nodiscard]] Shape output() const;

  Shape input;
  Shape weight;
  Ints stride;
  Ints dilation;
  Ints before;
  Ints after;
  std::int64_t groups;
};

}  // namespace volute
