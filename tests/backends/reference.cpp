// The reference is the oracle of the other backends, so it is checked against things that are not backends.
#include <volute/autograd.hpp>
#include <volute/io/files.hpp>
#include <volute/ops.hpp>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "support/peer_python.hpp"
#include "support/scratch_folder.hpp"

namespace {

namespace vl = volute;
using vl::Tensor;
using Tensors = std::vector<Tensor>;

Tensor noise(const vl::Shape& shape) { return vl::randn(shape, {vl::DType::f64, vl::Device("reference")}); }

// Compares each input's gradient with central differences along random directions.
void expect_right_gradients(const std::vector<vl::Shape>& shapes, const std::function<Tensor(const Tensors&)>& op) {
  Tensors inputs;
  for (const vl::Shape& shape : shapes) inputs.push_back(noise(shape).requiring_grad());
  const Tensor y = op(inputs);
  const Tensor dy = noise(y.shape());
  const Tensors gradients = vl::grad(y, inputs, {.grad_output = dy});
  for (std::size_t i = 0; i < 2 * inputs.size(); ++i) {
    const std::size_t input = i / 2;
    const Tensor direction = noise(shapes[input]);
    const auto at = [&](double step) {
      Tensors moved = inputs;
      moved[input] += step * direction;
      return (op(moved) * dy).sum().item<double>();
    };
    const auto slope = (gradients[input] * direction).sum().item<double>();
    CAPTURE(input, shapes[0], slope);
    CHECK(std::abs((at(1e-6) - at(-1e-6)) / 2e-6 - slope) < 1e-6 * (1 + std::abs(slope)));
  }
}

}  // namespace

TEST_CASE("the reference's convolution gradients match finite differences", "[core]") {
  vl::seed(1);
  std::mt19937 random(1);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int trial = 0; trial < 90; ++trial) {
    const int path = trial % 3;  // No-group, depthwise or grouped.
    vl::ConvOptions options{.stride = {}, .dilation = {}, .groups = path == 0 ? 1 : 1 + up_to(2)};
    const std::int64_t depth = path == 1 ? 1 : 1 + up_to(2);
    vl::Shape x{up_to(2), options.groups * depth};
    vl::Shape weight{options.groups * up_to(3), depth};
    vl::Padding::Sides sides{{}, {}};
    for (int axis = 0; axis <= trial / 3 % 3; ++axis) {
      weight.push_back(up_to(3));
      options.stride.push_back(up_to(3));
      options.dilation.push_back(up_to(2));
      sides.before.push_back(up_to(4) - 1);
      sides.after.push_back(up_to(4) - 1);
      x.push_back((weight.back() - 1) * options.dilation.back() + up_to(4));
    }
    options.padding = vl::Padding::uneven(sides);
    CAPTURE(trial);
    expect_right_gradients({x, weight, weight[0]},
                           [&](const Tensors& in) { return vl::conv(in[0], in[1], in[2], options); });
  }
}

TEST_CASE("the reference's other gradients match finite differences", "[core]") {
  vl::seed(2);
  expect_right_gradients({{2, 3, 4}, {2, 5, 4}},
                         [](const Tensors& in) { return vl::matmul(in[0], in[1].transpose(1, 2)); });
  for (const vl::Shape& shape : {vl::Shape{2, 3, 9}, {2, 3, 8, 7}, {1, 2, 5, 6, 7}}) {
    for (const bool flag : {false, true}) {
      expect_right_gradients({shape}, [&](const Tensors& in) {
        return vl::max_pool(in[0], 3, {.stride = 2, .padding = 1, .dilation = flag ? 1 : 2, .ceil_mode = flag});
      });
      expect_right_gradients({shape}, [&](const Tensors& in) {
        return vl::avg_pool(in[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true, .count_include_pad = flag});
      });
    }
    expect_right_gradients({shape}, [](const Tensors& in) {
      return vl::cumsum(vl::gather(vl::softmax(in[0], 1), 2, vl::argsort(in[0], 2)), 0) * vl::var(in[0]);
    });
  }
}

TEST_CASE("the reference gives ONNX's convolution vectors", "[core]") {
  const std::string source = "/usr/share/libonnx-testdata/data/pytorch-converted";
  if (!std::filesystem::exists(source)) SKIP("Debian's libonnx-testdata is not installed");
  const ScratchFolder folder;
  run_peer_python({ONNX_VECTORS_SCRIPT, source, folder.path()});
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    vl::TensorMap arrays = vl::load(entry.path(), vl::Device("reference"));
    const auto list = [&](const char* name) { return arrays.at(name).to_vector<std::int64_t>(); };
    const std::vector<std::int64_t> pads = list("pads");
    const vl::Ints before(pads.data(), pads.data() + pads.size() / 2);
    const vl::Ints after(pads.data() + pads.size() / 2, pads.data() + pads.size());
    const Tensor y =
        arrays.contains("output_padding")
            ? vl::conv_transpose(arrays["input"], arrays["weight"], arrays["bias"],
                                 {list("strides"), before, list("output_padding"), list("group")[0], list("dilations")})
            : vl::conv(arrays["input"], arrays["weight"], arrays["bias"],
                       {list("strides"), vl::Padding::uneven({before, after}), list("dilations"), list("group")[0]});
    CAPTURE(entry.path(), ++count);
    REQUIRE(y.shape() == arrays["output"].shape());
    CHECK(vl::allclose(y, arrays["output"], 1e-5, 1e-6));
  }
  CHECK(count >= 28);
}
