// Whole models amplify rounding. They must match in f64, and elsewhere stay within three times PyTorch's own error,
// or within what a single f32 op may have if that is more.
#include <algorithm>
#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <volute/autograd.hpp>
#include <volute/models.hpp>
#include <volute/nn/dropout.hpp>
#include <volute/ops.hpp>

#include "oracle.hpp"

namespace parity {
namespace {

// Fresh weights are drawn as PyTorch draws them: their moments agree to within six standard errors.
void compare_start(const nn::Module& model, const TensorMap& moments) {
  for (const auto& [key, all] : model.state_dict()) {
    INFO(key);
    const Tensor cell = all.flatten().slice(0, 0, 1 << 16);
    if (cell.numel() < 16) continue;
    const std::vector<double> want = moments.at(key).to_vector<double>();
    const double limit = want[0] * 6 * std::sqrt(2 / static_cast<double>(cell.numel())) + 1e-9;
    CHECK(std::abs(stddev(cell, {}, {.correction = 0}).item<double>() - want[0]) <= limit);
    CHECK(std::abs(cell.mean().item<double>() - want[1]) <= limit);
  }
}

// The twin of `run_model` in oracle.py. Sixteen bits mean Autocast over f32 weights.
TensorMap run(nn::Layer& model, const TensorMap& answer, DType dtype) {
  const DType stored = dtype == DType::f64 ? dtype : DType::f32;
  model.to(stored);
  model.load_state_dict(under(answer, "state"));
  model.zero_grad();
  const Tensor x = answer.at("x").to(stored).to(device());
  const Autocast mixed(dtype == stored ? std::nullopt : std::optional(dtype));
  model.eval();
  const Tensor logits = [&] {
    const NoGrad inference;
    return model(x);
  }();
  model.train();
  const Tensor y = model(x);
  (y * answer.at("dy").to(device())).sum().backward();
  Tensors grads;
  for (const Parameter& parameter : model.parameters())
    grads.push_back(parameter.grad().flatten().slice({{.step = 11}}));
  return {{"eval", logits}, {"train", y}, {"grad", cat(grads)}};
}

void check(const std::string& twin, nn::Layer& model, const std::string& shape) {
  // PyTorch has no fast 16-bit convolution on most processors, so those are for accelerators.
  std::vector<DType> tested = dtypes();
  std::erase_if(tested,
                [](DType dtype) { return dtype == DType::f16 || (dtype == DType::bf16 && device() == Device()); });
  std::string precisions;
  for (const DType dtype : tested) precisions += dtype == DType::f64 ? "" : std::string(to_string(dtype)) + ' ';
  const TensorMap answer = ask({"zoo", twin, shape, precisions});

  compare_start(model, under(answer, "start"));
  model.to(device());
  model.apply<nn::Dropout>([](nn::Dropout& layer) { layer.p = 0; });
  for (const DType dtype : tested) {
    const std::string precision(to_string(dtype));
    INFO(precision);
    const TensorMap own = under(answer, precision);
    for (const auto& [key, got] : run(model, answer, dtype)) {
      const double limit = dtype == DType::f64 ? 1e-9 : std::max(3 * own.at(key).item<double>(), tolerance(DType::f32));
      compare(key, got, answer.at("want." + key), limit);
    }
  }
}

void check(const std::string& name, const std::string& shape) {
  seed(1);
  check("create('" + name + "')", *models::create(name), shape);
}

TEST_CASE("resnet18", "[zoo]") { check("resnet18", "2, 3, 40, 36"); }
TEST_CASE("resnet50", "[zoo]") { check("resnet50", "2, 3, 40, 36"); }
TEST_CASE("resnext50_32x4d", "[zoo]") { check("resnext50_32x4d", "2, 3, 40, 36"); }
TEST_CASE("mobilenet_v2", "[zoo]") { check("mobilenet_v2", "2, 3, 40, 36"); }
TEST_CASE("efficientnet_b0", "[zoo]") { check("efficientnet_b0", "2, 3, 40, 36"); }
TEST_CASE("convnext_tiny", "[zoo]") { check("convnext_tiny", "1, 3, 64, 36"); }
TEST_CASE("unet2d", "[zoo]") { check("unet2d", "1, 3, 33, 34"); }
TEST_CASE("vocoder", "[zoo]") { check("vocoder", "1, 80, 3"); }
TEST_CASE("vocoder_discriminator", "[zoo]") { check("vocoder_discriminator", "2, 1, 500"); }

// In f64 the full width is slow, so it runs only when it is asked for, by its name or a tag.
TEST_CASE("unet3d", "[zoo][.]") { check("unet3d", "2, 3, 16, 17, 32"); }
TEST_CASE("a narrow unet3d", "[zoo]") {
  seed(1);
  models::UNet model({.dimensions = 3, .width = 8, .depth = 3});
  check("UNet(3, 8, 3)", model, "1, 3, 16, 17, 18");
}

}  // namespace
}  // namespace parity
