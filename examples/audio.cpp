// Trains a 1-D convolutional network to tell the notes of a chord apart in noisy sound, in mixed precision if the
// device is a GPU.
#include <volute/volute.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <numbers>
#include <optional>
#include <vector>

namespace vl = volute;
namespace nn = volute::nn;

namespace {

constexpr double sample_rate = 8000;
constexpr std::int64_t length = 1024;
constexpr std::array pitches{440.0, 554.4, 659.3, 880.0};

struct Notes : vl::data::Dataset {
  [[nodiscard]] std::int64_t size() const override { return 256; }

  [[nodiscard]] vl::TensorMap get(std::int64_t index, vl::data::Random& random) const override {
    const std::int64_t note = index % std::ssize(pitches);
    const double phase = random.uniform();
    std::vector<float> sound(length);
    for (std::int64_t i = 0; i < length; ++i) {
      sound[i] = std::sin(2 * std::numbers::pi * (pitches[note] * i / sample_rate + phase)) + random.normal();
    }
    return {{"sound", vl::tensor(sound, {1, length})}, {"note", vl::full({}, note)}};
  }
};

/// A dilated depthwise convolution and a pointwise one, added to their input.
struct Residual : nn::Layer {
  nn::Conv1d depthwise;
  nn::BatchNorm1d norm;
  nn::Conv1d mix;
  VOLUTE_MEMBERS(depthwise, norm, mix)

  Residual(std::int64_t channels, std::int64_t dilation)
      : depthwise(channels, channels, 3, {.padding = dilation, .dilation = dilation, .groups = channels}),
        norm(channels),
        mix(channels, channels, 1) {}

  vl::Tensor forward(const vl::Tensor& x) const override { return x + mix(vl::relu(norm(depthwise(x)))); }
};

}  // namespace

int main() {
  const vl::Device device = vl::best_device();
  const auto precision = device.backend() == "cuda" ? std::optional(vl::DType::bf16) : std::nullopt;
  vl::seed(0);
  nn::Sequential model(nn::Conv1d(1, 16, 64, {.stride = 16}), nn::ReLU(), Residual(16, 1), Residual(16, 3),
                       nn::AdaptiveAvgPool1d(1), nn::Flatten(), nn::Linear(16, pitches.size()));
  model.to(device);
  vl::optim::AdamW optimizer(model.parameters(), {.learning_rate = 5e-3});

  vl::data::Loader loader(Notes(), {.batch_size = 16, .shuffle = true, .device = device});
  while (loader.epoch() < 4) {
    for (const vl::TensorMap& batch : loader) {
      optimizer.zero_grad();
      const vl::Autocast autocast(precision);
      vl::cross_entropy(model(batch.at("sound")), batch.at("note")).backward();
      optimizer.step();
    }
  }

  model.eval();
  const vl::NoGrad no_grad;
  const vl::TensorMap unseen = vl::data::Loader(Notes(), {.batch_size = 128, .seed = 1, .device = device}).next();
  const vl::Tensor right = model(unseen.at("sound")).argmax(1) == unseen.at("note");
  const auto accuracy = right.to(vl::DType::f32).mean().item<double>();
  std::cout << "accuracy: " << accuracy << '\n';
  return accuracy > 0.9 ? 0 : 1;
}
