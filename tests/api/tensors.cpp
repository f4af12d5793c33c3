// Faults that other runtimes have shipped, random numbers, and bad input.
#include <cmath>
#include <sstream>
#include <thread>

#include <volute/runtime.hpp>

#include "helpers.hpp"

using namespace volute;

namespace {

TEST_CASE("a strided depthwise weight gradient counts the taps that meet the input") {
  const Tensor dw = conv_weight_grad(ones({1, 24, 3, 3}), ones({1, 24, 6, 6}), {24, 1, 3, 3}, {2, 1, 1, 24});
  CHECK(values_of(dw) == values_of(repeat(tensor({4, 6, 6, 6, 9, 9, 6, 9, 9}), 24)));
}

TEST_CASE("each output of a depthwise multiplier reads its own input") {
  const Tensor x = tensor({1.F, 2.F}).reshape({1, 2, 1, 1}).expand({1, 2, 3, 3});
  CHECK(values_of(conv(x, ones({32, 1, 3, 3}), {.groups = 2})) == values_of(repeat_interleave(tensor({9, 18}), 16, 0)));
}

TEST_CASE("inputs that a stride leaves over get no gradient") {
  for (const std::int64_t groups : {1, 2, 4}) {
    for (const std::int64_t size : {6, 7, 8}) {
      const Tensor x = ones({1, 4, size}).requiring_grad();
      const Tensor w = ones({4, 4 / groups, 3}).requiring_grad();
      conv(x, w, {.stride = 3, .groups = groups}).sum().backward();
      CHECK(values_of(x.grad()) == values_of((arange(size) < 6).expand({4, size}) * (4 / groups)));
      CHECK(values_of(w.grad()) == Floats(w.numel(), 2));
    }
  }
}

TEST_CASE("an adaptive average over uneven windows keeps an infinity") {
  const Tensor x = tensor({1.F, INFINITY, 3.F}).reshape({1, 1, 3});
  CHECK(values_of(adaptive_avg_pool(x, 2)) == Floats{INFINITY, INFINITY});
}

TEST_CASE("an empty batch gives zero gradients and leaves the running statistics") {
  const nn::Sequential model(nn::Conv2d(2, 3, 3), nn::BatchNorm2d(3));
  const TensorMap before = model.state_dict();
  const Tensor y = model(zeros({0, 2, 5, 5}));
  CHECK(y.shape() == Shape{0, 3, 3, 3});
  y.sum().backward();
  for (const Parameter& parameter : model.parameters())
    CHECK(values_of(parameter.grad()) == Floats(parameter.shape().numel(), 0));
  for (const auto& [key, value] : model.state_dict()) CHECK(values_of(value) == values_of(before.at(key)));
}

TEST_CASE("sums of 16-bit numbers are kept in f32") {
  const nn::Conv2d layer(1, 2, 1, {.dtype = DType::bf16});
  layer(ones({1, 1, 40, 40}, {DType::bf16})).sum().backward();
  CHECK(values_of(layer.bias.grad()) == Floats{1600, 1600});
  CHECK(ones(4096, {DType::f16}).sum().item<float>() == 4096);
  CHECK(cumsum(ones(4096, {DType::f16}), 0)[-1].item<float>() == 4096);
  const Autocast mixed(DType::f16);
  CHECK(ones(70000, {DType::f16}).sum().item<float>() == 70000);
}

TEST_CASE("remainders, hyperbolic functions and closeness hold at the ends of f32") {
  const auto of = [](const std::vector<float>& values) { return tensor(values, std::ssize(values)); };
  CHECK(remainder(of({2.5, -1, 1e10, -1e10}), of({INFINITY, INFINITY, 3, 7})).to_vector<float>() ==
        std::vector<float>{2.5, INFINITY, 1, 3});
  CHECK(allclose(sinh(of({-89, 89})), of({-2.2448064e38, 2.2448064e38})));
  CHECK(allclose(cosh(of({-89, 89})), of({2.2448064e38, 2.2448064e38})));
  CHECK_FALSE(allclose(full(1, 1 << 24), full(1, (1 << 24) + 1), 0));
}

TEST_CASE("batch norm loses nothing to a large mean") {
  const nn::BatchNorm1d layer(3, {.eps = 0, .momentum = 1});
  const Tensor signs = repeat(tensor({-1.F, 1.F}), 512).unsqueeze(1).expand({1024, 3});
  CHECK(allclose(layer(signs + 8000), signs, 2e-5));
  CHECK(allclose(layer.running_mean, full(3, 8000.0)));
  CHECK(allclose(layer.running_var, full(3, 1024.0 / 1023), 2e-5));
}

TEST_CASE("batch norm refuses to train on one value, and stays as it was") {
  const nn::BatchNorm2d layer(3);
  const TensorMap before = layer.state_dict();
  REFUSED(layer(ones({1, 3, 1, 1})), "batch_norm", "[1, 3, 1, 1]");
  for (const auto& [key, value] : layer.state_dict()) CHECK(values_of(value) == values_of(before.at(key)));
}

TEST_CASE("a tensor may have more than 2^31 elements") {
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 64;
  Tensor x = zeros({1, count}, {DType::u8});
  x.set({{}, {-3}}, 7);
  CHECK(values_of(x.slice(1, -4)) == Floats{0, 7, 7, 7});
  CHECK(index_select(x, 1, tensor({count - 1})).item<int>() == 7);
  CHECK(x.slice(1, 63, count, 1 << 20).sum().item<int>() == 7);
  x = {};
  release_cached_memory({});
}

TEST_CASE("a chain of a million ops overflows no stack") {
  const Tensor x = zeros({}).requiring_grad();
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) y += 1;
  CHECK(y.item<float>() == 1e6);
  y.backward();
  CHECK(x.grad().item<float>() == 1);
}

// They are destroyed after main, and the program must still exit with 0.
Tensor global;
thread_local Tensor local;

TEST_CASE("tensors may be alive at exit") {
  static const Tensor lasting = ones(3).requiring_grad() * 2;
  global = lasting + 1;
  std::thread([] { local = global * 2; }).join();
  local = global * 3;
  CHECK(values_of(global) == Floats{3, 3, 3});
  global = global + local;
}

TEST_CASE("a write changes one handle alone") {
  const Tensor a = arange(4.0);
  const Tensor view = a.slice(0, 1, 3);
  Tensor b = a;
  b.set({{1, 2}}, 9);
  b *= 2;
  CHECK(values_of(a) == Floats{0, 1, 2, 3});
  CHECK(values_of(view) == Floats{1, 2});
  CHECK(values_of(b) == Floats{0, 18, 4, 6});
}

TEST_CASE("a write to a dead value takes no memory") {
  Tensor x = zeros({512, 512});
  synchronize();
  reset_peak_memory({});
  const std::size_t before = memory_stats({}).used_bytes;
  for (std::int64_t row = 0; row < 8; ++row) {
    x.set({{row, row + 1}}, row);
    synchronize();
  }
  CHECK(memory_stats({}).peak_bytes - before < 512 * 512);
  CHECK(x.sum().item<float>() == 28 * 512);
}

TEST_CASE("tensors print, and long ones are shortened") {
  std::ostringstream out;
  out << arange(4).reshape({2, 2}) << '\n' << arange(2000);
  CHECK(out.str() ==
        "[[0, 1],\n [2, 3]] i64 [2, 2] on cpu\n[   0,    1,    2, ..., 1997, 1998, 1999] i64 [2000] on cpu");
}

void check_moments(const Tensor& x, double mean, double deviation) {
  const double error = 5 * deviation / std::sqrt(x.numel());
  CHECK(std::abs(x.to(DType::f64).mean().item<double>() - mean) < error);
  CHECK(std::abs(stddev(x.to(DType::f64)).item<double>() - deviation) < error);
}

TEST_CASE("random numbers have the right moments, and follow the seed on any device") {
  seed(3);
  const Tensor first = rand(100);
  check_moments(rand(40000), 0.5, std::sqrt(1.0 / 12));
  check_moments(randn(40000), 0, 1);
  check_moments(randint(-2, 8, 40000), 2.5, std::sqrt(99.0 / 12));
  check_moments(bernoulli(full(40000, 0.2)), 0.2, 0.4);
  check_moments(dropout(ones(40000), 0.2), 1, 0.5);
  CHECK(rand(40000, {DType::bf16}).max().item<float>() < 1);
  const Tensor order = randperm(50);
  CHECK(values_of(order) != values_of(arange(50)));
  CHECK(values_of(sort(order).values) == values_of(arange(50)));
  seed(3);
  CHECK(values_of(rand(100, {.device = Device("reference")})) == values_of(first));
}

TEST_CASE("dropout's gradient has its mask, which covers elements, channels or samples") {
  seed(4);
  const auto check = [](nn::Dropout&& layer, const Ints& together) {
    const Tensor x = ones({40, 6, 5, 1}).requiring_grad();
    const Tensor y = layer(x);
    CHECK(values_of(grad(y.sum(), {x})[0]) == values_of(y));
    CHECK(values_of(y.max(together)) == values_of(y.min(together)));
    CHECK(values_of(stack({y.min(), y.max()})) == Floats{0, 2});
    layer.eval();
    CHECK(values_of(layer(x)) == values_of(x));
  };
  check(nn::Dropout(0.5), 3);
  check(nn::Dropout2d(0.5), {2, 3});
  check(nn::StochasticDepth(0.5), {1, 2, 3});
}

TEST_CASE("initialisers have PyTorch's variances") {
  seed(5);
  const Parameter w(zeros({200, 50, 2}));
  nn::init::xavier_uniform(w, 2);
  check_moments(w, 0, 2 * std::sqrt(2.0 / 500));
  nn::init::xavier_normal(w);
  check_moments(w, 0, std::sqrt(2.0 / 500));
  nn::init::kaiming_uniform(w, 1);
  check_moments(w, 0, std::sqrt(1.0 / 100));
  nn::init::kaiming_normal(w, 0, nn::init::Fan::out);
  check_moments(w, 0, std::sqrt(2.0 / 400));
  nn::init::trunc_normal(w, 0, 1, -1, 1);
  CHECK(abs(w).max().item<float>() <= 1);
  check_moments(w, 0, 0.5396);
  check_moments(nn::LSTM(100, 25).weights[0].weight_ih, 0, std::sqrt(1.0 / 75));
  check_moments(nn::MultiheadAttention(50, 2).in_proj_weight, 0, std::sqrt(2.0 / 200));
  check_moments(nn::Embedding(100, 100).weight, 0, 1);
}

TEST_CASE("bad input to an op is refused at the call, with the op and the values") {
  const Tensor matrix = ones({2, 3});
  const Tensor image = ones({1, 4, 5, 5});
  const Tensor filter = ones({6, 4, 3, 3});
  const Tensor labels = arange(2);
  const Tensor elsewhere = ones({2, 3}, {.device = Device("reference")});
  REFUSED(Device("gpu"), "gpu", "cpu");
  REFUSED(Tensor() + 1, "undefined");
  REFUSED(zeros({2, -3}), "[2, -3]");
  REFUSED(zeros({1LL << 40, 1LL << 40}), "1099511627776");
  REFUSED(tensor(Floats{1, 2}, {3}), "tensor", "2", "[3]");
  REFUSED(arange(0, 5, 0), "arange", "5");
  REFUSED(matrix.item<float>(), "item", "[2, 3]");
  REFUSED(matrix + ones(4), "add", "[2, 3]", "[4]");
  REFUSED(matrix * elsewhere, "mul", "cpu", "reference");
  REFUSED(where(matrix, 1, 0), "where", "f32");
  REFUSED(matrix.reshape({4, -1}), "reshape", "[2, 3]", "[4, -1]");
  REFUSED(matrix.permute({0, 0}), "permute", "[0, 0]");
  REFUSED(matrix.expand({4, 3}), "expand", "[4, 3]");
  REFUSED(matrix[2], "select", "2", "[2, 3]");
  REFUSED(matrix.sum(2), "sum", "2");
  REFUSED(zeros({2, 0}).max(1), "max", "[2, 0]");
  REFUSED(topk(matrix, 4), "topk", "4", "[2, 3]");
  REFUSED(cat({matrix, ones({2, 4})}), "cat", "[2, 3]", "[2, 4]");
  REFUSED(split(matrix, {1, 1}, 1), "split", "[2, 3]");
  REFUSED(pad(matrix, {3, 0}, PaddingMode::reflect), "pad", "3");
  REFUSED(gather(matrix, 0, matrix), "gather", "f32");
  REFUSED(index_add(matrix, 0, labels, elsewhere), "index_add", "reference");
  REFUSED(matmul(matrix, matrix), "matmul", "[2, 3]");
  REFUSED(matmul(ones({2, 2, 2}), ones({3, 2, 2})), "matmul", "[2]", "[3]");
  REFUSED(linear(matrix, matrix.to(DType::bf16)), "linear", "f32", "bf16");
  REFUSED(conv(image, filter, {.groups = 4}), "conv", "[1, 4, 5, 5]", "[6, 4, 3, 3]", "4 groups");
  REFUSED(conv(image, filter, {.stride = 0}), "conv", "stride", "[0]");
  REFUSED(conv(image, filter, {.stride = {1, 1, 1}}), "conv", "stride", "[1, 1, 1]");
  REFUSED(conv(image, filter, {.dilation = 3}), "conv", "7", "[1, 4, 5, 5]");
  REFUSED(conv(image, filter, ones(5)), "conv", "[6]", "[5]");
  REFUSED(conv(image.to(DType::u8), filter), "conv", "u8");
  REFUSED(conv(image, filter.to(Device("reference"))), "conv", "reference");
  REFUSED(conv_data_grad(image, filter, image.shape()), "conv_data_grad", "[1, 6, 3, 3]");
  REFUSED(conv_transpose(ones({1, 1, 10}), ones({1, 1, 16}), {8, 0, 8}), "conv_transpose", "output padding [8]");
  REFUSED(max_pool(image, 6), "max_pool", "[6, 6]", "[1, 4, 5, 5]");
  REFUSED(avg_pool(image, 2, {.padding = 2}), "avg_pool", "padding [2, 2]");
  REFUSED(interpolate(image, {}), "interpolate", "size");
  REFUSED(grid_sample(image, image), "grid_sample", "[1, 4, 5, 5]");
  REFUSED(grid_sample(ones({1, 1, 0, 2}), ones({1, 1, 1, 2})), "grid_sample", "[1, 1, 0, 2]");
  REFUSED(grid_sample(image, ones({1, 1, 1, 2}, elsewhere.options())), "grid_sample", "reference");
  REFUSED(pixel_shuffle(image, 3), "pixel_shuffle", "3");
  REFUSED(stft(ones(4), 16, {.center = false}), "stft", "4", "16");
  REFUSED(group_norm(image, 3), "group_norm", "4", "3");
  REFUSED(layer_norm(image, 4), "layer_norm", "[4]");
  REFUSED(dropout(matrix, 1.5), "dropout", "1.5");
  REFUSED(cross_entropy(matrix, arange(3)), "cross_entropy", "[2]", "[3]");
  REFUSED(mse_loss(matrix, ones(3)), "mse_loss", "[2, 3]", "[3]");
  REFUSED(mse_loss(matrix, elsewhere), "mse_loss", "reference");
  REFUSED(binary_cross_entropy_with_logits(ones(2), ones(2), {.pos_weight = ones({2, 1})}), "binary_cross", "[2, 1]");
  REFUSED(scaled_dot_product_attention(matrix, matrix, ones({3, 3})), "attention", "[3, 3]");
  REFUSED(scaled_dot_product_attention(matrix, matrix, matrix, {ones({5, 2, 2})}), "attention", "[5, 2, 2]");
  REFUSED(scaled_dot_product_attention(matrix, matrix, matrix, {ones({2, 2}, {DType::u8})}), "attention", "u8");
  REFUSED(Autocast(DType::f64), "Autocast", "f64");
}

}  // namespace
