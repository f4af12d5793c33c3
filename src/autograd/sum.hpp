#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <vector>

namespace volute::autograd {

/// The gradient of one tensor, while its readers add to it. A weight that a loop uses at every step, as a recurrent
/// layer does, gets a thin matrix product from each. Those are put side by side and multiplied once.
class GradientSum {
 public:
  void add(Tensor term);
  /// Undefined if nothing was added. The sum starts again.
  Tensor take();

 private:
  void accumulate(const Tensor& term);
  bool postpone(const Tensor& term);
  void multiply_postponed();

  Tensor sum_;
  DType dtype_ = DType::f32;
  int terms_ = 0;
  // The operands of the postponed products, and whether the sum takes their result transposed.
  std::vector<Tensor> lefts_;
  std::vector<Tensor> rights_;
  bool transposed_ = false;
  std::int64_t held_ = 0;  // Their elements.
};

}  // namespace volute::autograd
