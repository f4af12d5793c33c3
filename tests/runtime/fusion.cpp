// Fusion, replay and warm-up: they change how work runs, and never what it gives.
#include <volute/autograd.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim/rules.hpp>
#include <volute/runtime.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>

#include "harness.hpp"
#include "program.hpp"

namespace {

namespace nn = volute::nn;
using Catch::Matchers::ContainsSubstring;
using vl::Tensor;

std::int64_t kernels_of(const std::function<void()>& ops) {
  vl::flush();
  const std::int64_t before = work().kernels;
  ops();
  vl::flush();
  return work().kernels - before;
}

// How many maps and reduces over `elements` a new plan launches, by its log lines such as "map f32 980x24 (add; 2>1)".
int loops_over(std::int64_t elements, const std::function<void()>& ops) {
  vl::flush();
  std::stringstream log;
  vl::set_log_sink([&](vl::LogLevel /*level*/, std::string_view message) { log << message << '\n'; });
  vl::set_log_level(vl::LogLevel::debug);
  const AtExit restore{[] { vl::set_log_level(vl::LogLevel::warning), vl::set_log_sink({}); }};
  kernels_of(ops);
  UNSCOPED_INFO(log.str());
  if (!log.str().contains("conv_")) FAIL("no plan was logged");
  int count = 0;
  for (std::string line; std::getline(log, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string dtype;
    words >> kind >> dtype;
    std::int64_t product = 1;
    for (std::int64_t size = 0; words >> size; words.ignore()) product *= size;
    if ((kind == "map" || kind == "reduce") && product == elements) ++count;
  }
  return count;
}

std::vector<Observation> run_eagerly(const ProgramOptions& options, decltype(run_program) run = run_program) {
  vl::eager(true);
  const AtExit restore{[] { vl::eager(false); }};
  return run(options);
}

// VOLUTE_TEST_PROGRAMS asks for more of them.
unsigned program_count() {
  const char* count = std::getenv("VOLUTE_TEST_PROGRAMS");
  return count != nullptr ? std::stoul(count) : 40;
}

void expect_same(const ProgramOptions& options, const std::vector<Observation>& actual,
                 const std::vector<Observation>& expected) {
  INFO("seed " << options.seed << " in " << options.dtype);
  REQUIRE(actual.size() == expected.size());
  // Sums may run in another order. Some gradients are zero but for rounding, hence the floor.
  const double bound = options.dtype == vl::DType::f64 ? 1e-9 : 1e-3;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO(expected[i].name);
    REQUIRE(relative_error(actual[i].value, expected[i].value, 0.01) < bound);
  }
}

}  // namespace

TEST_CASE("random programs give the same values and gradients eager, fused and replayed") {
  std::int64_t eager_kernels = 0;
  std::int64_t fused_kernels = 0;
  const std::int64_t replays = work().replays;
  for (unsigned seed = 0; seed < program_count(); ++seed) {
    const ProgramOptions options{seed, seed % 3 == 0 ? vl::DType::f64 : vl::DType::f32};
    CAPTURE(seed);
    std::vector<Observation> expected;
    std::vector<Observation> actual;
    eager_kernels += kernels_of([&] { expected = run_eagerly(options); });
    fused_kernels += kernels_of([&] { actual = run_program(options); });
    expect_same(options, actual, expected);
  }
  CHECK(2 * fused_kernels < eager_kernels);
  if (device_replays()) CHECK(work().replays - replays > 10 * std::int64_t{program_count()});
}

TEST_CASE("random tangles of views give the same values and gradients eager and fused") {
  // A GPU compiles a kernel for most of their loops.
  for (unsigned seed = 0; seed < program_count() * (test_device().backend() == "cuda" ? 1 : 10); ++seed) {
    const ProgramOptions options{seed, vl::DType::f32};
    CAPTURE(seed);
    expect_same(options, run_tangle(options), run_eagerly(options, run_tangle));
  }
}

TEST_CASE("two threads run one random program side by side, sharing its plans") {
  for (unsigned seed = 1000; seed < 1006; ++seed) {
    const ProgramOptions options{seed, vl::DType::f32, false};
    const std::vector<Observation> expected = run_eagerly(options);
    auto other = std::async(std::launch::async, run_program, options);
    expect_same(options, run_program(options), expected);
    expect_same(options, other.get(), expected);
  }
}

TEST_CASE("a recurring step makes no new plan, whatever its batch, learning rate and dropout mask") {
  nn::Sequential net = small_net();
  vl::optim::AdamW optimizer(net.parameters());
  double rate = 1e-3;
  const auto step = [&] {
    optimizer.set_learning_rate(rate *= 0.9);
    const Tensor x = vl::dropout(vl::randn({8, 4, 8, 8}, on_device()));
    vl::cross_entropy(net(x), vl::randint(0, 4, {8}, on_device(vl::DType::i64))).backward();
    optimizer.step();
    optimizer.zero_grad();
  };
  vl::warm_up(step);
  const vl::WorkStats before = work();
  for (int i = 0; i < 10; ++i) step();
  CHECK(work().plans_built == before.plans_built);
  CHECK(work().replays - before.replays == (device_replays() ? 10 : 0));
}

TEST_CASE("all parameters update in a few launches") {
  if (!device_replays()) SKIP("a host device has no launch cost to save, and may decline batches");
  std::vector<vl::Parameter> parameters;
  for (int size = 2; size < 62; ++size) parameters.emplace_back(vl::randn({size}, on_device()));
  vl::optim::AdamW optimizer(parameters);
  for (const vl::Parameter& parameter : parameters) parameter.set_grad(vl::randn_like(parameter));
  optimizer.step();
  CHECK(kernels_of([&] { optimizer.step(); }) <= 5);
}

TEST_CASE("batch norm, add and ReLU after a convolution take two kernels forward and two backward") {
  for (const vl::DType dtype : {vl::DType::f32, vl::DType::bf16}) {
    const nn::Conv2d conv(24, 24, 3, {.padding = 1, .bias = false, .dtype = dtype, .device = test_device()});
    nn::BatchNorm2d norm(24);
    norm.to(test_device());
    const auto image = [&] { return vl::randn({5, 14, 14, 24}, on_device(dtype)).permute({0, 3, 1, 2}); };
    const Tensor x = image();
    const Tensor shortcut = image();
    const Tensor dy = image();
    Tensor y;
    Tensor x_leaf;
    Tensor shortcut_leaf;
    const auto forward = [&] {
      x_leaf = x.requiring_grad();
      shortcut_leaf = shortcut.requiring_grad();
      y = vl::relu(norm(conv(x_leaf)) + shortcut_leaf);
    };
    const int loops = loops_over(x.numel(), forward);
    CHECK((loops == 1 || loops == 2));
    CHECK(loops_over(x.numel(), [&] { y.backward(dy); }) <= 2);
    // In one flush, as in training.
    CHECK(loops_over(x.numel(), [&] { forward(), y.backward(dy); }) <= 4);
  }
}

TEST_CASE("an activation written from plain ops is one kernel, and so is its gradient") {
  const Tensor x = vl::randn({33, 65}, on_device()).requiring_grad();
  const Tensor dy = vl::randn({33, 65}, on_device());
  Tensor y;
  CHECK(kernels_of([&] { y = x * vl::tanh(vl::log1p(vl::exp(x))) + 0.1 * x; }) == 1);
  CHECK(kernels_of([&] { y.backward(dy); }) == 1);
}

TEST_CASE("a dead input's memory is reused, and a live one's is not") {
  Tensor x = vl::ones({1 << 18}, on_device()) * vl::arange(1 << 18, on_device());
  vl::synchronize();
  vl::reset_peak_memory(test_device());
  const std::size_t used = vl::memory_stats(test_device()).used_bytes;
  x = vl::relu(x - 1);
  vl::synchronize();
  CHECK(vl::memory_stats(test_device()).peak_bytes == used);
  const Tensor kept = x;
  x += 1;
  CHECK((x - kept).min().item<float>() == 1);
}

TEST_CASE("batch norm folds into the weights in inference, once for each value of them") {
  nn::Sequential net(nn::Conv2d(16, 16, 3), nn::BatchNorm2d(16));
  net.to(test_device());
  const Tensor x = vl::randn({2, 9, 9, 16}, on_device()).permute({0, 3, 1, 2});
  for (int version = 0; version < 2; ++version) {
    for (const vl::Parameter& parameter : net.parameters()) parameter.assign(vl::randn_like(parameter));
    net.eval();
    const Tensor unfolded = net(x);
    const vl::NoGrad no_grad;
    Tensor y;
    const std::int64_t first = kernels_of([&] { y = net(x); });
    CHECK(kernels_of([&] { y = net(x); }) == 1);
    CHECK(first > 1);
    CHECK(relative_error(y, unfolded) < 2e-5);
  }
}

TEST_CASE("in inference, SiLU and a squeeze-and-excite gate take no pass of their own") {
  if (vl::Device().backend() == "reference" || test_device().backend() == "reference") SKIP("it takes no chains");
  nn::Sequential expand(nn::Conv2d(16, 32, 1), nn::BatchNorm2d(32), nn::SiLU());
  nn::Sequential gate(nn::AdaptiveAvgPool2d(1), nn::Conv2d(32, 32, 1), nn::Sigmoid());
  nn::Sequential project(nn::Conv2d(32, 16, 1));
  for (nn::Sequential* part : {&expand, &gate, &project}) {
    part->to(test_device());
    part->to(vl::DType::f16);
    part->eval();
  }
  const Tensor x = vl::randn({1, 10, 10, 16}, on_device(vl::DType::f16)).permute({0, 3, 1, 2});
  const auto block = [&] {
    const Tensor wide = expand(x);
    return project(wide * gate(wide));
  };
  const Tensor tracked = block();
  const vl::NoGrad no_grad;
  Tensor y;
  CHECK(loops_over(2 * x.numel(), [&] { y = block(); }) == 0);
  CHECK(relative_error(y, tracked) < 2e-3);
}

TEST_CASE("after warm_up, any thread runs frozen, and a new shape is refused") {
  nn::Sequential net = small_net();
  net.eval();
  const std::vector<float> pixels = vl::randn({4 * 4 * 8 * 8}).to_vector<float>();
  const auto serve = [&](std::int64_t batch) {
    const vl::NoGrad no_grad;
    const Tensor x = vl::tensor(pixels.data(), batch * 4 * 8 * 8, vl::DType::f32, {batch, 4, 8, 8}, on_device());
    return net(x).to_vector<float>();
  };
  vl::warm_up([&] { serve(3); });
  const std::vector<float> expected = serve(3);
  {
    vl::freeze(true);
    const AtExit thaw{[] { vl::freeze(false); }};
    const vl::WorkStats before = work();
    for (int i = 0; i < 5; ++i) CHECK(std::async(std::launch::async, serve, 3).get() == expected);
    CHECK(work().plans_built == before.plans_built);
    CHECK(work().tuned_kernels == before.tuned_kernels);
    CHECK(work().replays - before.replays == (device_replays() ? 5 : 0));
    CHECK_THROWS_WITH(serve(1), ContainsSubstring("freeze"));
    CHECK(serve(3) == expected);
  }
  CHECK(serve(1).size() == 4);
}
