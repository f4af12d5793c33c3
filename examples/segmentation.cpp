// Trains a U-Net to find a disc in a noisy picture, with a dataset of its own.
#include <volute/volute.hpp>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

namespace vl = volute;

namespace {

constexpr std::int64_t side = 32;

struct Discs : vl::data::Dataset {
  [[nodiscard]] std::int64_t size() const override { return 128; }

  [[nodiscard]] vl::TensorMap get(std::int64_t /*index*/, vl::data::Random& random) const override {
    const double centre_x = random.uniform(0, side);
    const double centre_y = random.uniform(0, side);
    const double radius = random.uniform(5, 12);
    std::vector<float> image;
    std::vector<std::int64_t> mask;
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) {
        mask.push_back(std::hypot(x - centre_x, y - centre_y) < radius);
        image.push_back(mask.back() + random.normal());
      }
    }
    return {{"image", vl::tensor(image, {1, side, side})}, {"mask", vl::tensor(mask, {side, side})}};
  }
};

}  // namespace

int main() {
  const vl::Device device = vl::best_device();
  vl::seed(0);
  vl::models::UNet model({.width = 8, .depth = 2}, {.classes = 2, .channels = 1});
  model.to(device);
  vl::optim::Adam optimizer(model.parameters(), {.learning_rate = 1e-2});

  vl::data::Loader loader(Discs(), {.batch_size = 8, .device = device});
  while (loader.epoch() < 5) {
    for (const vl::TensorMap& batch : loader) {
      optimizer.zero_grad();
      vl::cross_entropy(model(batch.at("image")), batch.at("mask")).backward();
      optimizer.step();
    }
  }

  model.eval();
  const vl::NoGrad no_grad;
  const vl::TensorMap unseen = vl::data::Loader(Discs(), {.batch_size = 64, .seed = 1, .device = device}).next();
  const vl::Tensor found = model(unseen.at("image")).argmax(1);
  const vl::Tensor& truth = unseen.at("mask");
  const double overlap =
      vl::minimum(found, truth).sum().item<double>() / vl::maximum(found, truth).sum().item<double>();
  std::cout << "intersection over union: " << overlap << '\n';
  return overlap > 0.75 ? 0 : 1;
}
