#include <fmt/base.h>
#include <volute/volute.hpp>

#include <numeric>

#include "bench/bench.hpp"
#include "bench/inputs.hpp"

namespace volute::cli {
namespace {

// A model with its data and optimizer.
class Job {
 public:
  explicit Job(const BenchOptions& options)
      : options_(options),
        device_(options.device),
        dtype_(parse_dtype(options.dtype)),
        trains_(options.job == "train") {
    if (options.model == "mlp") {
      model_ = std::make_unique<nn::Sequential>(nn::Linear(32, 64), nn::ReLU(), nn::Linear(64, 64), nn::ReLU(),
                                                nn::Linear(64, 10));
      optimizer_ = std::make_unique<optim::Adam>(model_->parameters());
    } else {
      model_ = models::create(options.model);
      optimizer_ =
          std::make_unique<optim::SGD>(model_->parameters(), optim::SGDOptions{.learning_rate = 0.01, .momentum = 0.9});
    }
    model_->to(device_);
    model_->train(trains_);
    if (!trains_) model_->to(dtype_);
  }

  void make_data(std::int64_t height, std::int64_t width) {
    const std::string& name = options_.model;
    const std::int64_t batch = options_.batch;
    const Shape shape = name == "mlp"                     ? Shape{batch, 32}
                        : name == "unet3d"                ? Shape{batch, 3, options_.size, height, width}
                        : name == "vocoder"               ? Shape{batch, 80, width}
                        : name == "vocoder_discriminator" ? Shape{batch, 1, width}
                                                          : Shape{batch, 3, height, width};
    x_ = randn_channels_last(shape, {trains_ ? DType::f32 : dtype_, device_});
    target_ = {};
  }

  void step() {
    if (!trains_) {
      const NoGrad no_grad;
      const Tensor y = (*model_)(x_);
      return flush();
    }
    const Tensor loss = forward();
    if (options_.read_loss == "before") static_cast<void>(loss.item<float>());
    optimizer_->zero_grad();
    loss.backward();
    optimizer_->step();
    if (options_.read_loss == "after") static_cast<void>(loss.item<float>());
  }

 private:
  Tensor forward() {
    const Autocast autocast(dtype_ == DType::f32 ? std::nullopt : std::optional(dtype_));
    const Tensor y = (*model_)(x_);
    const bool regresses = options_.model.starts_with("vocoder");
    if (!target_.defined()) {
      Shape labels = y.shape();
      labels.erase(1);
      target_ = regresses ? randn(y.shape(), {.device = device_}) : randint(0, y.size(1), labels, {.device = device_});
    }
    return regresses ? l1_loss(y, target_) : cross_entropy(y, target_);
  }

  const BenchOptions& options_;
  Device device_;
  DType dtype_;
  bool trains_;
  std::unique_ptr<nn::Layer> model_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  Tensor x_;
  Tensor target_;
};

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

// Each step has a height and width that no other has, from the given size up.
std::vector<double> time_varying(Job& job, const BenchOptions& options, const Device& device) {
  const std::int64_t steps = options.steps > 0 ? options.steps : 50;
  std::int64_t side = 1;
  while (side * side < steps || side % 7 == 0) ++side;
  std::vector<double> times;
  for (std::int64_t i = 0; i < steps; ++i) {
    const std::int64_t cell = i * 7 % (side * side);
    job.make_data(options.size + 1 + cell / side, options.size + cell % side);
    times.push_back(seconds_of(device, [&] { job.step(); }));
    if ((i + 1) % std::max<std::int64_t>(steps / 5, 1) != 0) continue;
    const MemoryStats memory = memory_stats(device);
    fmt::println("after {} sizes: {:.0f} MiB used or cached", i + 1,
                 mebibytes(memory.used_bytes + memory.cached_bytes));
  }
  fmt::println("mean {:.3f} ms", 1e3 * std::reduce(times.begin(), times.end()) / static_cast<double>(steps));
  return times;
}

std::vector<double> time_steady(Job& job, const BenchOptions& options, const Device& device) {
  const auto step = [&] { job.step(); };
  warm_up(step);
  release_cached_memory(device);
  step();
  reset_peak_memory(device);
  const double once = seconds_of(device, step);
  // With --steps each is timed alone, to show latency.
  const int calls = options.steps > 0 ? 1 : is_accelerator(device) ? 5 : static_cast<int>(std::max(0.01 / once, 1.0));
  std::vector<double> times(options.steps > 0 ? options.steps : once > 0.1 ? 5 : 15);
  for (double& time : times) {
    time = seconds_of(device,
                      [&] {
                        for (int i = 0; i < calls; ++i) step();
                      }) /
           calls;
  }
  if (options.steps > 0)
    fmt::println("99th percentile {:.3f} ms,99.9th {:.3f} ms", 1e3 * quantile(times, 0.99),
                 1e3 * quantile(times, 0.999));
  return times;
}

}  // namespace

void bench_model(const BenchOptions& options) {
  const Device device(options.device);
  Job job(options);
  job.make_data(options.size, options.size);
  const double first = seconds_of(device, [&] { job.step(); });
  const std::vector<double> times =
      options.varying ? time_varying(job, options, device) : time_steady(job, options, device);
  fmt::println("{:.3f} ms,first step {:.1f} s,peak {:.0f} MiB", 1e3 * quantile(times, 0.5), first,
               mebibytes(memory_stats(device).peak_bytes));
}

}  // namespace volute::cli
