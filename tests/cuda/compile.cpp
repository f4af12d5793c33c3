// NVRTC needs no GPU, so this compiles the cuda backend's own kernels for the tasks of a training step.
#include <volute/volute.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <format>
#include <set>

#include "kernel.hpp"
#include "support/plugin_table.hpp"

namespace {

namespace vl = volute;
namespace nn = volute::nn;

struct Compiler {
  vl::cuda::Gpu gpu;
  std::set<std::string> variants = {};
  std::set<std::string> families = {};
  std::vector<std::string> failures = {};

  // Once for each family of algorithms, kind of op, kind of chain and type of convolution.
  void compile(const vl_task& task) {
    for (const vl::cuda::Candidate& candidate : vl::cuda::candidates(gpu, task)) {
      const std::string family = candidate.name.substr(0, candidate.name.find_first_of("- "));
      const int links = int{task.before[0] != nullptr || task.before[1] != nullptr} + 2 * int{task.after != nullptr};
      const vl_op& op = task.ops[0];
      const int dtype = vl::backend::is_conv(op.kind) ? op.outputs[0].dtype : 0;
      if (!variants.insert(std::format("{} {} {} {}", family, int{op.kind}, links, dtype)).second) continue;
      try {
        static_cast<void>(candidate.make());
        families.insert(family);
      } catch (const vl::backend::Unsupported&) {  // NOLINT(bugprone-empty-catch): vendors' kernels need a GPU.
      } catch (const std::exception& error) {
        failures.push_back(candidate.name + ": " + error.what());
      }
    }
  }
};

Compiler* compiler = nullptr;

void show_tasks_to_compiler(vl_backend& table) {
  table.algorithms = [](vl_device* device, const vl_task* task, vl_algorithm* names, std::int32_t capacity) {
    compiler->compile(*task);
    return original().algorithms(device, task, names, capacity);
  };
}

// The types and strides that the training step leaves out.
void convolve(const vl::Device& device) {
  for (const auto& [dtype, groups] :
       {std::pair(vl::DType::f32, 8), {vl::DType::f32, 64}, {vl::DType::f16, 8}, {vl::DType::f16, 1}}) {
    const nn::Conv2d conv(64, 64, 3, {.stride = 2, .groups = groups, .bias = false, .dtype = dtype, .device = device});
    const vl::Tensor x = vl::ones({2, 64, 9, 9}, {dtype, device}).requiring_grad();
    const vl::Tensor y = conv(x);
    y.backward(y.detach());
    vl::flush();
  }
}

void train_and_index(const vl::Device& device) {
  nn::Sequential model;
  for (const std::int64_t groups : {1, 64, 8}) {
    model.add(nn::Sequential(nn::Conv2d(64, 64, 3, {.padding = 1, .groups = groups}), nn::BatchNorm2d(64), nn::ReLU()));
  }
  model.add(nn::Sequential(nn::Conv2d(64, 16, 1), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(256, 8)));
  model.to(device);
  vl::optim::AdamW optimizer(model.parameters());
  const vl::Autocast mixed;
  const vl::Tensor scores =
      model(vl::interpolate(vl::randn({8, 64, 6, 6}, {.device = device}).to(vl::DType::bf16), {.size = 8}));
  const vl::Tensor ranked = vl::cumsum(vl::sort(scores).values, 1);
  vl::cross_entropy(ranked, vl::randint(0, 8, {8}, {.device = device})).backward();
  optimizer.step();
}

}  // namespace

TEST_CASE("each family of kernels compiles for Ampere and for Hopper") {
  const int architecture = GENERATE(80, 90);
  const bool hopper = architecture == 90;
  Compiler own{vl::cuda::Gpu({architecture, hopper ? 132 : 108, (hopper ? 227 : 163) * 1024})};
  compiler = &own;
  const vl::Device device = altered(hopper ? "hopper" : "ampere", show_tasks_to_compiler);
  train_and_index(device);
  if (hopper) convolve(device);

  for (const std::string& failure : own.failures) FAIL_CHECK(failure);
  // Where cuDNN has no plan, as here, its first candidate is plain loops.
  std::set<std::string> expected{"cudnn", "argsort", "batch", "cumsum",   "depthwise", "gather",
                                 "tiles", "loop",    "pool",  "resample", "scatter"};
  if (hopper) expected.insert("gemm");
  CHECK(own.families == expected);
}
