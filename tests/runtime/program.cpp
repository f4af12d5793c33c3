#include "program.hpp"

#include <volute/autograd.hpp>
#include <volute/ops.hpp>
#include <volute/optim/rules.hpp>
#include <volute/runtime.hpp>

#include <array>
#include <random>
#include <thread>

#include "harness.hpp"

namespace {

using vl::Tensor;

constexpr int steps = 24;

struct Interruption {};

// One line of a program. All activations are [batch, channels, side, side], so that any can feed any line.
struct Line {
  int op;
  std::array<std::size_t, 2> operands;
  int variant;
};

class Program {
 public:
  explicit Program(const ProgramOptions& options) : options_(options), random_(options.seed) {
    channels_ = std::array{4, 6, 16}[below(3)];
    side_ = 4 + 2 * below(2);
    for (int count = 4 + below(12), made = 1; made <= count; ++made) {
      const int earlier = below(4) == 0 ? below(made) : made - 1;
      lines_.push_back({below(op_count), {std::size_t(earlier), std::size_t(below(made))}, below(12)});
    }
    // Each event happens never, at every step, or at intervals, so that some plans recur and others break the run.
    for (int& period : periods_) period = std::array{0, 0, 0, 1, 7, 11}[below(6)];
    for (const vl::Shape& shape : {vl::Shape{channels_, channels_, 3, 3},
                                   {channels_, 1, 3, 3},
                                   {channels_, channels_ / 2, 1, 1},
                                   {side_, side_},
                                   {channels_},
                                   {channels_}}) {
      parameters_.emplace_back(noise(shape) / std::sqrt(shape.numel() / shape[0]));
    }
    mean_ = vl::Buffer(noise({channels_}));
    variance_ = vl::Buffer(vl::ones({channels_}, on_device(options.dtype)));
  }

  std::vector<Observation> run() && {
    if (options_.alone) vl::seed(options_.seed);
    const auto middle = parameters_.begin() + 3;
    vl::optim::SGD first({parameters_.begin(), middle}, {.momentum = 0.5, .weight_decay = 0.01});
    // A small eps would turn the rounding in a gradient that should be zero into a whole step.
    vl::optim::AdamW second({middle, parameters_.end()}, {.eps = 0.1});
    for (step_ = 0; step_ < steps; ++step_) {
      first.set_learning_rate(0.02 / (step_ + 1));
      try {
        for (int part = happens(accumulate) ? 2 : 1; part > 0; --part) forward_and_backward();
      } catch (const Interruption&) {
        continue;
      }
      for (const vl::Parameter& parameter : parameters_) {
        if (happens(keep_gradients) && parameter.grad().defined()) keep("gradient", parameter.grad());
      }
      first.step();
      second.step();
      first.zero_grad();
      second.zero_grad();
      if (happens(keep_state)) keep_everything(second);
      if (happens(evaluate)) {
        const vl::NoGrad no_grad;
        read("evaluation", forward(batch()));
      }
    }
    keep_everything(first);
    return std::move(seen_);
  }

 private:
  enum Event : std::uint8_t {
    accumulate,
    keep_loss,
    keep_gradients,
    keep_state,
    keep_activation,
    read_activation,
    read_loss,
    read_from_another_thread,
    branch,
    resize,
    interrupt,
    refused_op,
    evaluate,
    event_count
  };
  static constexpr int op_count = 24;

  int below(int bound) { return static_cast<int>(random_() % bound); }
  [[nodiscard]] bool happens(Event event) const { return periods_[event] != 0 && (step_ + 1) % periods_[event] == 0; }

  Tensor noise(const vl::Shape& shape) {
    std::vector<double> values(shape.numel());
    for (double& value : values) value = static_cast<double>(random_()) * 0x1p-31 - 1;
    return vl::tensor(values, shape, on_device(options_.dtype));
  }

  Tensor batch() { return noise({happens(resize) ? 3 + step_ % 3 : 2, channels_, side_, side_}); }

  void keep(const std::string& name, const Tensor& x) {
    seen_.push_back({name + " at step " + std::to_string(step_), x.detach()});
  }
  void read(const std::string& name, const Tensor& x) { keep(name, vl::tensor(x.to_vector<double>(), x.shape())); }

  void keep_everything(const vl::optim::Optimizer& optimizer) {
    for (const auto& [name, value] : optimizer.state_dict()) keep(name, value);
    for (const vl::Parameter& parameter : parameters_) keep("parameter", parameter);
    keep("running mean", mean_);
    keep("running variance", variance_);
  }

  void forward_and_backward() {
    const Tensor x = batch().requiring_grad();
    const Tensor y = forward(x);
    const Tensor labels = (noise({x.size(0), side_, side_}) * 1.9 + 2).to(vl::DType::i64);
    const Tensor loss = vl::cross_entropy(y, labels) + vl::square(y).mean();
    if (happens(keep_loss)) keep("loss", loss);
    if (happens(read_loss)) read("loss", loss);
    loss.backward();
    if (happens(keep_gradients) || step_ == steps - 1) keep("input gradient", x.grad());
  }

  Tensor forward(const Tensor& x) {
    std::vector<Tensor> values{x};
    for (const Line& line : lines_) {
      values.push_back(apply(line, values[line.operands[0]], values[line.operands[1]]));
      if (values.size() == lines_.size() / 2 + 1) in_mid_step(values.back());
    }
    return values.back() + values[values.size() / 2];
  }

  void in_mid_step(Tensor& x) {
    if (happens(keep_activation)) keep("activation", x);
    if (happens(read_activation)) read("activation", x);
    if (happens(read_from_another_thread)) std::thread([&] { read("doubled", x * 2); }).join();
    if (happens(branch)) x = x.flatten()[1].item<double>() > 0.123 ? vl::sin(x) : x * 0.5;
    if (happens(interrupt) && step_ % 3 != 0 && step_ > 12 && vl::grad_enabled()) throw Interruption{};
    if (!happens(refused_op)) return;
    try {
      x = x.reshape({x.numel() + 1});
    } catch (const vl::Error&) {
      x += 0.25;
    }
  }

  [[nodiscard]] Tensor apply(const Line& line, Tensor a, const Tensor& b) const {
    // In f32, rounding now and then moves a value across a kink, and its gradient with it.
    const bool kinks = options_.dtype == vl::DType::f64;
    const int variant = line.variant;
    const int axis = variant % 4;
    const Tensor scale = parameters_[4];
    const Tensor shift = parameters_[5];
    const auto norm = [&](const Tensor& x) {
      return vl::batch_norm(x, mean_, variance_, scale, shift, {.training = vl::grad_enabled(), .eps = 0.01});
    };
    const auto activate = [&](const Tensor& x) { return kinks ? vl::relu(x) : vl::silu(x); };
    const auto convolve = [&](const Tensor& x) {
      const std::int64_t groups = std::array<std::int64_t, 3>{1, channels_, 2}[variant % 3];
      return vl::conv(x, parameters_[variant % 3], variant < 6 ? shift : Tensor(),
                      {.padding = vl::Padding::same(), .groups = groups});
    };
    switch (line.op) {
      case 0:
        return (a + b) * (0.5 + 0.01 * step_);
      case 1:
        return a * vl::sigmoid(b);
      case 2:
        return a / (vl::square(a + b) + 1);
      case 3:
        return variant % 2 == 0 ? activate(a) : vl::gelu(a);
      case 4:
        return convolve(a);
      case 5:
        return activate(norm(convolve(a)) + b);
      case 6:
        return norm(a);
      case 7:
        return vl::matmul(variant % 2 == 0 ? a : a.transpose(2, 3), parameters_[3]);
      case 8:
        return a.transpose(2, 3) - b * 0.5;
      case 9:
        return vl::flip(a, {axis}) + vl::tanh(b);
      case 10:
        return a.permute({0, 2, 3, 1}).reshape(a.shape());
      case 11:
        return a - b.mean({axis, (axis + 1 + variant / 4) % 4}, true);
      case 12:
        return vl::softmax(a, axis) + b * 0.5;
      case 13:
        return vl::cat({a.slice(axis, 1), vl::sin(b.slice(axis, 0, 1))}, axis);
      case 14:
        return a.set({{}, {1, channels_, 2}}, b.slice(1, 0, channels_, 2) * 0.5);
      case 15:
        return a * b.slice(1, step_ % channels_, step_ % channels_ + 1).expand(a.shape()) * 0.25;
      case 16:
        return options_.alone ? vl::dropout(a, 0.25) : -a;
      case 17:
        return vl::layer_norm(a, {side_, side_}, {}, {}, 0.01);
      case 18:
        return vl::group_norm(a, 2, scale, shift, 0.01);
      case 19:
        return vl::avg_pool(a, 3, {.stride = 1, .padding = 1}) + b.detach() * 0.5;
      case 20:
        return vl::index_select(a, 2, vl::floor_divide(vl::arange(side_, on_device(vl::DType::i64)), 2));
      case 21:
        return a * scale.reshape({-1, 1, 1}) + vl::var(b, {axis}, {.keepdim = true}) * 0.1;
      case 22:
        return vl::cumsum(a, axis) * 0.25;
      default:
        return vl::tanh(a.to(vl::DType::f64) * 0.9).to(options_.dtype);
    }
  }

  ProgramOptions options_;
  std::mt19937 random_;
  std::int64_t channels_;
  std::int64_t side_;
  std::vector<Line> lines_;
  std::array<int, event_count> periods_{};
  std::vector<vl::Parameter> parameters_;
  vl::Buffer mean_;
  vl::Buffer variance_;
  int step_ = 0;
  std::vector<Observation> seen_;
};

}  // namespace

std::vector<Observation> run_program(const ProgramOptions& options) { return Program(options).run(); }
