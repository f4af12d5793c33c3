// Runs of ops as real models make them, which the runtime fuses, batches and replays.
#include <fmt/format.h>
#include <volute/autograd.hpp>
#include <volute/cell.hpp>
#include <volute/ops.hpp>
#include <volute/optim.hpp>
#include <volute/runtime.hpp>

#include <cmath>

#include "trial.hpp"

namespace volute::check {
namespace {

enum class Activation : std::uint8_t { none, relu, relu6, silu, gelu, hardswish };

// A convolution with "same" padding, batch norm and an activation.
struct Unit {
  int64_t outputs;
  int64_t kernel;
  int64_t groups;
  Activation activation;
  int64_t stride = 1;
};

struct Block {
  const char* name;
  Shape input;
  std::vector<Unit> units;
  bool residual = false;  // The input is added before the last activation.
};

std::vector<Block> blocks() {
  using enum Activation;
  return {
      {"no-group 3x3", {3, 32, 9, 10}, {{32, 3, 1, relu}}, true},
      {"no-group 1x1", {4, 64, 7, 7}, {{72, 1, 1, silu}}},
      {"no-group stem", {2, 3, 22, 22}, {{32, 3, 1, relu, 2}}},
      {"depthwise 3x3", {3, 40, 11, 11}, {{40, 3, 40, relu}}},
      {"depthwise 5x5", {3, 19, 13, 13}, {{19, 5, 19, silu, 2}}},
      {"grouped 3x3", {3, 64, 7, 7}, {{64, 3, 8, relu}}, true},
      {"no-group narrow", {3, 4, 7, 6}, {{6, 3, 1, relu}}},
      {"grouped odd", {2, 48, 3, 3}, {{72, 3, 3, relu}, {120, 3, 6, silu}}},
      {"basic-block", {2, 32, 8, 8}, {{32, 3, 1, relu}, {32, 3, 1, relu}}, true},
      {"inverted-residual", {2, 16, 10, 10}, {{96, 1, 1, silu}, {96, 3, 96, silu}, {16, 1, 1, none}}, true},
      {"downsampling", {2, 16, 10, 10}, {{48, 1, 1, relu6}, {48, 3, 48, relu6, 2}, {24, 1, 1, none}}},
      {"bottleneck", {2, 64, 6, 6}, {{32, 1, 1, relu}, {32, 3, 8, relu}, {64, 1, 1, relu}}, true},
      {"many-pixels", {3, 8, 128, 127}, {{16, 1, 1, silu}, {8, 1, 1, none}}},
      {"many-channels", {2, 200, 7, 7}, {{136, 3, 1, silu}, {120, 1, 1, none}}},
  };
}

Tensor activate(const Trial& t, const Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return relu(t.clear_of_zero(x));
    case Activation::relu6:
      return relu6(t.clear_of_zero(x));
    case Activation::silu:
      return silu(x);
    case Activation::gelu:
      return gelu(x);
    case Activation::hardswish:
      return hardswish(x);
    default:
      return x;
  }
}

// The 16-bit cases are mixed precision: parameters and statistics stay in f32.
bool is_mixed(const Trial& t) { return size_of(t.dtype()) == 2; }
DType parameter_dtype(const Trial& t) { return is_mixed(t) ? DType::f32 : t.dtype(); }

class Net {
 public:
  Net(Trial& trial, const Block& block) : trial_(trial), block_(block) {
    int64_t channels = block.input[1];
    for (const Unit& unit : block.units) {
      const int64_t width = std::exchange(channels, unit.outputs) / unit.groups;
      const double bound = std::sqrt(3.0 / static_cast<double>(width * unit.kernel * unit.kernel));
      const auto draw = [&](const Shape& shape, double low, double high) {
        return trial.uniform(shape, low, high, parameter_dtype(trial));
      };
      parameters.emplace_back(draw({channels, width, unit.kernel, unit.kernel}, -bound, bound));
      parameters.emplace_back(draw(channels, 0.5, 1.5));
      parameters.emplace_back(draw(channels, -0.5, 0.5));
      statistics.emplace_back(draw(channels, -0.5, 0.5));
      statistics.emplace_back(draw(channels, 0.5, 1.5));
    }
  }

  Tensor operator()(const Tensor& input, bool training) const {
    const Autocast autocast(is_mixed(trial_) ? std::optional(trial_.dtype()) : std::nullopt);
    Tensor x = input;
    for (std::size_t i = 0; i < block_.units.size(); ++i) {
      const Unit& unit = block_.units[i];
      x = conv(x, parameters[3 * i], {.stride = unit.stride, .padding = unit.kernel / 2, .groups = unit.groups});
      x = batch_norm(x, statistics[2 * i], statistics[2 * i + 1], parameters[3 * i + 1], parameters[3 * i + 2],
                     {.training = training});
      if (block_.residual && i + 1 == block_.units.size()) x += input;
      x = activate(trial_, x, unit.activation);
    }
    return x;
  }

  void expect_statistics() const {
    for (std::size_t i = 0; i < statistics.size(); ++i) trial_.expect(fmt::format("statistic {}", i), statistics[i]);
  }

  std::vector<Parameter> parameters;  // For each unit: the filter, the scale and the shift.
  std::vector<Buffer> statistics;     // For each unit: the mean and the variance.

 private:
  Trial& trial_;
  const Block& block_;
};

void add_block(Table& table, const Block& block, const Table::DTypes& dtypes) {
  const int depth = 3 * static_cast<int>(block.units.size());
  table.add(
      fmt::format("fused training {}", block.name), dtypes,
      [=](Trial& t) {
        const Net net(t, block);
        const Tensor x = t.image(block.input).requiring_grad();
        std::vector<Result> leaves{{"x", x}};
        for (const Parameter& parameter : net.parameters)
          leaves.push_back({fmt::format("p{}", leaves.size()), parameter});
        t.expect_gradients(net(x, true), leaves);
        net.expect_statistics();
      },
      depth);
  // The second call finds the weights folded and packed.
  table.add(
      fmt::format("fused inference {}", block.name), dtypes,
      [=](Trial& t) {
        const Net net(t, block);
        const NoGrad no_grad;
        for (const char* name : {"first y", "second y"}) {
          t.expect(name, net(t.image(block.input), false));
          flush();
        }
      },
      depth);
}

Tensor leaf(Trial& t, const Shape& shape, double bound = 1) { return t.uniform(shape, -bound, bound).requiring_grad(); }

void add_epilogues(Table& table) {
  for (const int64_t groups : {1, 4, 32}) {
    table.add(
        fmt::format("fused epilogue g{}", groups), main_floats,
        [=](Trial& t) {
          const Tensor x = t.image({2, 32, 9, 7});
          const Tensor w = t.uniform({32, 32 / groups, 3, 3}, -0.3, 0.3);
          const Tensor b = t.noise(32);
          const auto y = [&] { return conv(x, w, b, {.padding = 1, .groups = groups}); };
          t.expect("hardswish", activate(t, y(), Activation::hardswish));
          flush();
          t.expect("gelu and residual", activate(t, y(), Activation::gelu) + x);
          flush();
          t.expect("pooled", max_pool(relu(y()), 2));
          flush();
          t.expect("channel means", silu(y()).mean({2, 3}));
        },
        3);
  }
  table.add(
      "fused squeeze-excite", main_floats,
      [](Trial& t) {
        const Tensor x = t.image({3, 48, 7, 7}).requiring_grad();
        const Tensor gate = leaf(t, {48, 48, 1, 1});
        const Tensor w = leaf(t, {24, 48, 1, 1});
        const Tensor active = silu(x);
        const Tensor y = conv(active * sigmoid(conv(active.mean({2, 3}, true), gate)), w);
        t.expect_gradients(y, {{"x", x}, {"gate", gate}, {"w", w}});
      },
      4);
  table.add(
      "fused perceptron", main_floats,
      [](Trial& t) {
        const Tensor x = leaf(t, {2, 25, 40});
        const Tensor up = leaf(t, {96, 40}, 0.3);
        const Tensor bias = leaf(t, {96});
        const Tensor down = leaf(t, {40, 96}, 0.3);
        t.expect_gradients(linear(gelu(linear(x, up, bias)), down) + x,
                           {{"x", x}, {"up", up}, {"bias", bias}, {"down", down}});
      },
      3);
}

void add_rows(Table& table) {
  for (const Shape& shape : {Shape{67, 10}, {9, 96}, {3, 5003}}) {
    const Table::DTypes& dtypes = shape[1] == 96 ? floats : main_floats;
    table.add(
        "fused softmax " + word(shape), dtypes,
        [=](Trial& t) {
          const Tensor x = leaf(t, shape, 5);
          t.expect_gradients(softmax(x, 1), {{"x", x}});
          t.expect("columns", log_softmax(x, 0));
        },
        2);
    table.add(
        "fused layer-norm " + word(shape), dtypes,
        [=](Trial& t) {
          const Tensor x = leaf(t, shape);
          const Tensor w = leaf(t, shape[1]);
          const Tensor b = leaf(t, shape[1]);
          t.expect_gradients(layer_norm(x, shape[1], w, b), {{"x", x}, {"w", w}, {"b", b}});
        },
        2);
  }
  table.add(
      "fused group-norm", main_floats,
      [](Trial& t) {
        const Tensor x = t.image({2, 24, 9, 9}).requiring_grad();
        const Tensor w = leaf(t, 24);
        t.expect_gradients(silu(group_norm(x, 4, w, t.noise(24))), {{"x", x}, {"w", w}});
      },
      3);
  table.add(
      "fused cross-entropy", main_floats,
      [](Trial& t) {
        const Tensor x = leaf(t, {33, 101}, 4);
        t.expect_gradients(cross_entropy(x, t.indices(33, 101), {.label_smoothing = 0.1}), {{"x", x}});
      },
      2);
  table.add(
      "fused attention", main_floats,
      [](Trial& t) {
        const Tensor q = leaf(t, {2, 3, 17, 16});
        const Tensor k = leaf(t, {2, 3, 17, 16});
        const Tensor v = leaf(t, {2, 3, 17, 16});
        t.expect_gradients(scaled_dot_product_attention(q, k, v, {.is_causal = true}), {{"q", q}, {"k", k}, {"v", v}});
      },
      4);
}

// A change is far smaller than its parameter, which would hide an error in it.
void expect_changes(Trial& t, const std::vector<Parameter>& parameters, const std::function<void()>& train) {
  const std::vector<Tensor> before(parameters.begin(), parameters.end());
  train();
  for (std::size_t i = 0; i < before.size(); ++i) t.expect(fmt::format("change {}", i), parameters[i] - before[i]);
}

template <class Optimizer>
void expect_updates(Trial& t) {
  std::vector<Parameter> parameters;
  for (const int64_t size : {7, 64, 1000, 3, 40003}) parameters.emplace_back(t.noise(size));
  for (int64_t size = 2; size < 70; ++size) parameters.emplace_back(t.noise({size, 3}));
  Optimizer optimizer(parameters, {.learning_rate = 0.25, .weight_decay = 0.1});
  expect_changes(t, parameters, [&] {
    for (int step = 0; step < 3; ++step) {
      for (const Parameter& parameter : parameters) parameter.set_grad(t.uniform(parameter.shape(), 0.1, 1));
      optimizer.step();
    }
  });
}

// Enough steps for the plan to be tuned and captured, each with inputs in new places and a new scalar.
void expect_steps(Trial& t) {
  using enum Activation;
  const Block block{"", {4, 8, 6, 6}, {{16, 3, 1, silu}, {16, 3, 16, gelu}, {16, 1, 4, silu}}};
  const Net net(t, block);
  optim::SGD optimizer(net.parameters, {.learning_rate = 0.1, .momentum = 0.5});
  expect_changes(t, net.parameters, [&] {
    for (int step = 0; step < 16; ++step) {
      const Tensor logits = net(t.image(block.input), true).mean({2, 3});
      const Tensor loss = cross_entropy(logits, t.indices(4, 16)) * (1 + step / 16.0);
      optimizer.zero_grad();
      loss.backward();
      optimizer.step();
      t.expect(fmt::format("loss {}", step), loss.detach());
    }
  });
  net.expect_statistics();
}

}  // namespace

void add_model_cases(Table& table) {
  table.add("replayed steps", main_floats, expect_steps, 9);
  for (const Block& block : blocks()) {
    // In f16, one ReLU input that rounds to the other side of zero would be past the bound.
    const bool smooth = block.units[0].activation == Activation::silu;
    add_block(table, block, smooth ? floats : main_floats);
  }
  add_epilogues(table);
  add_rows(table);
  table.add("batched sgd", {DType::f32}, expect_updates<optim::SGD>, 3);
  table.add("batched adamw", {DType::f32}, expect_updates<optim::AdamW>, 3);
}

}  // namespace volute::check
