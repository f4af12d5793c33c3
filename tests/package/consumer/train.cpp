// Trains a conv net on the device that the argument names, and fails unless it learns.
#include <volute/volute.hpp>

#include <cstdio>

namespace vl = volute;
namespace nn = volute::nn;

int main(int argc, char** argv) {
  const vl::Device device(argc > 1 ? argv[1] : "cpu");
  vl::seed(1);
  nn::Sequential model(nn::Conv2d(2, 8, 3), nn::BatchNorm2d(8), nn::ReLU(), nn::Conv2d(8, 8, 3, {.groups = 8}),
                       nn::Conv2d(8, 8, 3, {.stride = 2, .groups = 2}), nn::Flatten(), nn::Linear(32, 4));
  model.to(device);
  const vl::Tensor images = vl::randn({16, 2, 9, 9}, {.device = device});
  const vl::Tensor labels = vl::randint(0, 4, {16}, {.device = device});
  vl::optim::AdamW optimizer(model.parameters(), {.learning_rate = 0.02});
  for (int step = 0; step < 40; ++step) {
    optimizer.zero_grad();
    vl::cross_entropy(model(images), labels).backward();
    optimizer.step();
  }
  const auto loss = vl::cross_entropy(model(images), labels).item<double>();
  std::printf("loss: %g\n", loss);
  return loss < 0.05 ? 0 : 1;
}
