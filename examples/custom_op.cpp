// Two ways to add an op. Both run on every backend, and are fused like the built-in ops.
#include <volute/volute.hpp>

#include <iostream>

namespace vl = volute;

namespace {

/// An op that is made of others gets its gradient from them.
vl::Tensor snake(const vl::Tensor& x) { return x + vl::square(vl::sin(x)); }

/// Rounding has no useful gradient, so this op states its own: it passes straight through wherever x is in range.
vl::Tensor quantize(const vl::Tensor& x, double levels) {
  using Tensors = vl::Function::Tensors;
  const auto forward = [levels](const Tensors& inputs, Tensors& saved) {
    saved.push_back(vl::abs(inputs[0]) <= 1);
    return Tensors{vl::round(vl::clamp(inputs[0], -1, 1) * levels) / levels};
  };
  const auto backward = [](const Tensors& grads, const Tensors& saved) {
    return Tensors{vl::where(saved[0], grads[0], 0)};
  };
  return vl::Function{"quantize", forward, backward}({x})[0];
}

float distance(const vl::Tensor& a, const vl::Tensor& b) { return vl::abs(a - b).max().item<float>(); }

}  // namespace

int main() {
  const vl::TensorOptions there{.device = vl::best_device()};
  const vl::Tensor x = vl::linspace(-2, 2, 9, there).requiring_grad();
  const float snake_error = distance(vl::grad(snake(x).sum(), {x})[0], 1 + vl::sin(2 * x));
  std::cout << "error in the gradient of snake: " << snake_error << '\n';

  // Weights that are used in steps of 1/4 still learn.
  const vl::Tensor target = vl::linspace(-0.75, 0.75, 7, there);
  const vl::Parameter weight(vl::zeros_like(target));
  vl::optim::SGD optimizer({weight}, {.learning_rate = 0.3});
  for (int step = 0; step < 50; ++step) {
    optimizer.zero_grad();
    vl::mse_loss(quantize(weight, 4), target).backward();
    optimizer.step();
  }
  std::cout << "quantized weights: " << quantize(weight, 4) << '\n';
  return snake_error < 1e-5F && distance(quantize(weight, 4), target) < 1e-6F ? 0 : 1;
}
