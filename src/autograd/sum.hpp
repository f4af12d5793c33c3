#pragma once

#include <volute/tensor.hpp>

#include <vector>

namespace volute::autograd {

/// The gradient of one tensor, while its readers add to it. A weight that a loop uses at every step, as a recurrent
/// layer does, gets a thin matrix product from each. Those are put side by side and multiplied once.
class GradientSum {
 public:
  void add(Tensor term);
  /// Undefined if nothing was added.
  Tensor& total();

 private:
  bool postpone(const Tensor& term);

  Tensor sum_;
  // The operands of the postponed products, and whether the sum takes their result transposed.
  std::vector<Tensor> lefts_;
  std::vector<Tensor> rights_;
  bool transposed_ = false;
};

}  // namespace volute::autograd
