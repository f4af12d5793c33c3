// tools/compare/torch_ops.py has the same table for PyTorch.
#include <fmt/format.h>
#include <volute/volute.hpp>

#include <cstdio>
#include <filesystem>
#include <random>

#include "bench/bench.hpp"
#include "bench/inputs.hpp"

namespace volute::cli {
namespace {

struct Inputs {
  Tensor x;       ///< [rows, columns], [N, C, L] for ops on sequences, or [N, C, H, W] for ops on pictures.
  Tensor y;       ///< The same.
  Tensor weight;  ///< One for each column or channel.
  Tensor labels;  ///< A column for each row.
  Tensor index;   ///< A column for each element.
  Tensor rows;    ///< A row for each row.
  Tensor filter;  ///< A 3x3 convolution's, for pictures.
  Tensor grid;    ///< A place near each pixel.
  nn::LSTM lstm;
  nn::GRU gru;
};

struct Op {
  const char* name;
  Tensor (*run)(const Inputs&);
};

#define VOLUTE_OP(name, expression)                                                      \
  Op {                                                                                   \
    name, [](const Inputs& inputs) {                                                     \
      const auto& [x, y, weight, labels, index, rows, filter, grid, lstm, gru] = inputs; \
      return expression;                                                                 \
    }                                                                                    \
  }

const std::vector<Op> matrix_ops{
    VOLUTE_OP("add", x + y),
    VOLUTE_OP("mul_broadcast", x* weight),
    VOLUTE_OP("div", x / y),
    VOLUTE_OP("relu", relu(x)),
    VOLUTE_OP("exp", exp(x)),
    VOLUTE_OP("tanh", tanh(x)),
    VOLUTE_OP("sigmoid", sigmoid(x)),
    VOLUTE_OP("gelu", gelu(x)),
    VOLUTE_OP("sin", sin(x)),
    VOLUTE_OP("softplus", softplus(x)),
    VOLUTE_OP("pow", pow(abs(x), y)),
    VOLUTE_OP("less", x < y),
    VOLUTE_OP("where", where(x < y, x, y)),
    VOLUTE_OP("randn", randn_like(x)),

    VOLUTE_OP("cast", x.to(DType::f16)),
    VOLUTE_OP("dropout", dropout(x, 0.1)),
    VOLUTE_OP("cat", cat({x, y}, 1)),
    VOLUTE_OP("sum", x.sum()),
    VOLUTE_OP("sum_rows", x.sum(1)),
    VOLUTE_OP("sum_columns", x.sum(0)),
    VOLUTE_OP("max_rows", x.max(1)),
    VOLUTE_OP("argmax", x.argmax(1)),
    VOLUTE_OP("var", var(x, 1)),
    VOLUTE_OP("logsumexp", logsumexp(x, 1)),
    VOLUTE_OP("normalize", normalize(x)),
    VOLUTE_OP("cumsum", cumsum(x, 1)),
    VOLUTE_OP("sort", sort(x).values),
    VOLUTE_OP("topk", topk(x, 5).values),
    VOLUTE_OP("gather", gather(x, 1, index)),
    VOLUTE_OP("index_select", index_select(x, 0, rows)),
    VOLUTE_OP("scatter_add", scatter_add(x, 1, index, y)),
    VOLUTE_OP("embedding", embedding(rows, x)),
    VOLUTE_OP("one_hot", one_hot(labels, x.size(1))),
    VOLUTE_OP("matmul", matmul(x, y.slice(0, 0, x.size(1)))),
    VOLUTE_OP("matrix_vector", matmul(x, weight)),
    VOLUTE_OP("softmax", softmax(x, 1)),
    VOLUTE_OP("layer_norm", layer_norm(x, x.size(1), weight, weight)),
    VOLUTE_OP("cross_entropy", cross_entropy(x, labels)),
    VOLUTE_OP("binary_cross_entropy", binary_cross_entropy_with_logits(x, y.detach())),
    VOLUTE_OP("mse_loss", mse_loss(x, y)),
};

// [N, heads, L, features].
Tensor heads(const Tensor& x) { return x.reshape({x.size(0), 4, -1, x.size(2)}).transpose(2, 3); }

const std::vector<Op> sequence_ops{
    VOLUTE_OP("batched_matmul", matmul(x, y.transpose(1, 2))),
    VOLUTE_OP("attention", scaled_dot_product_attention(heads(x), heads(y), heads(y))),
    VOLUTE_OP("causal_attention", scaled_dot_product_attention(heads(x), heads(y), heads(y), {.is_causal = true})),
    VOLUTE_OP("lstm", lstm(x.permute({2, 0, 1})).output),
    VOLUTE_OP("gru", gru(x.permute({2, 0, 1})).output),
    VOLUTE_OP("stft", stft(x.flatten(1), 4 * x.size(1))),
};

Tensor gradient_penalty(const Tensor& x, const Tensor& filter) {
  const GradMode tracking(true);
  const Tensor score = tanh(conv(x, filter, {.padding = 1})).sum();
  return square(grad(score, {x}, {.create_graph = true})[0]).mean();
}

const std::vector<Op> picture_ops{
    VOLUTE_OP("max_pool", max_pool(x, 3, {.stride = 2, .padding = 1})),
    VOLUTE_OP("avg_pool", avg_pool(x, 2)),
    VOLUTE_OP("global_pool", adaptive_avg_pool(x, 1)),
    VOLUTE_OP("adaptive_pool", adaptive_avg_pool(x, 7)),
    VOLUTE_OP("batch_norm", batch_norm(x, {}, {}, weight, weight, {.training = true})),
    VOLUTE_OP("group_norm", group_norm(x, 8, weight, weight)),
    VOLUTE_OP("instance_norm", instance_norm(x, {}, {}, weight, weight)),
    VOLUTE_OP("pad_reflect", pad(x, {1, 1, 1, 1}, PaddingMode::reflect)),
    VOLUTE_OP("upsample_nearest", interpolate(x, {.scale_factor = {2}})),
    VOLUTE_OP("upsample_linear", interpolate(x, {.scale_factor = {2}, .mode = Interpolation::linear})),
    VOLUTE_OP("resize", interpolate(x, {.scale_factor = {1.5}, .mode = Interpolation::linear})),
    VOLUTE_OP("grid_sample", grid_sample(x, grid)),
    VOLUTE_OP("pixel_shuffle", pixel_shuffle(x, 2)),
    VOLUTE_OP("conv_transpose", conv_transpose(x, filter.transpose(0, 1), {.stride = 2, .padding = 1})),
    VOLUTE_OP("pixel_softmax", softmax(x, 1)),
    VOLUTE_OP("gradient_penalty", gradient_penalty(x, filter)),
};

#undef VOLUTE_OP

class Bench {
 public:
  explicit Bench(const BenchOptions& options)
      : filter_(options.filter), tensors_{parse_dtype(options.dtype), Device(options.device)} {}

  void run() const {
    fmt::println("name,size,layout,forward_us,both_us");
    const std::int64_t scale = is_accelerator(tensors_.device) ? 8 : 1;
    for (const bool large : {false, true}) {
      for (const bool dense : {true, false}) {
        time_ops(matrix_ops, large ? Shape{4096 * scale, 1024} : Shape{32, 16}, large, dense);
        time_ops(sequence_ops, large ? Shape{16 * scale, 256, 256} : Shape{2, 16, 8}, large, dense);
        time_ops(picture_ops, large ? Shape{16 * scale, 64, 64, 64} : Shape{2, 8, 8, 8}, large, dense);
      }
      const Shape shape = large ? Shape{256 * scale, 256} : Shape{16, 16};
      time_optimizer<optim::SGD>("sgd", shape, large, optim::SGDOptions{.momentum = 0.9});
      time_optimizer<optim::Adam>("adam", shape, large, optim::AdamOptions{});
      time_optimizer<optim::AdamW>("adamw", shape, large, optim::AdamWOptions{});
      time_optimizer<optim::RMSprop>("rmsprop", shape, large, optim::RMSpropOptions{});
      time_copies(shape, large);
    }
  }

 private:
  // Otherwise a matrix is transposed in memory, and a picture has its channels first.
  [[nodiscard]] Tensor operand(const Shape& shape, bool dense) const {
    if (dense) return randn_channels_last(shape, tensors_);
    return shape.size() == 2 ? randn({shape[1], shape[0]}, tensors_).transpose(0, 1) : randn(shape, tensors_);
  }

  [[nodiscard]] Tensor warp(const Shape& shape) const {
    const std::int64_t side = shape.size() == 4 ? shape[2] : 1;
    const Tensor across = linspace(-1, 1, side, tensors_).expand({side, side});
    return stack({across, across.transpose(0, 1)}, -1) + 0.05 * randn({shape[0], side, side, 2}, tensors_);
  }

  void time_ops(const std::vector<Op>& ops, const Shape& shape, bool large, bool dense) const {
    const TensorOptions indices{.device = tensors_.device};
    const nn::RecurrentOptions layers{.dtype = *tensors_.dtype, .device = tensors_.device};
    const Inputs inputs{operand(shape, dense).requiring_grad(),
                        operand(shape, dense).requiring_grad(),
                        randn(shape[1], tensors_).requiring_grad(),
                        randint(0, shape[1], shape[0], indices),
                        randint(0, shape[1], shape, indices),
                        randint(0, shape[0], shape[0], indices),
                        (operand({64, shape[1], 3, 3}, dense) / 24).requiring_grad(),
                        warp(shape).requiring_grad(),
                        {shape[1], shape[1], layers},
                        {shape[1], shape[1], layers}};
    std::vector<Tensor> leaves{inputs.x, inputs.y, inputs.weight, inputs.filter, inputs.grid};
    for (const auto& parameters : {inputs.lstm.parameters(), inputs.gru.parameters()}) {
      for (const Parameter& parameter : parameters) leaves.push_back(parameter);
    }
    for (const Op& op : ops) {
      if (!std::string_view(op.name).contains(filter_)) continue;
      const Tensor sample = op.run(inputs);
      const double forward = median_seconds(tensors_.device, [&] {
        const NoGrad no_grad;
        const Tensor result = op.run(inputs);
        flush();
      });
      const GradOptions weighted{.grad_output = sample.requires_grad() ? randn_like(sample) : Tensor(),
                                 .allow_unused = true};
      const auto both = [&] {
        const Tensor result = op.run(inputs);
        const std::vector<Tensor> grads = grad(result, leaves, weighted);
        flush();
      };
      report(op.name, large, dense, forward, sample.requires_grad() ? median_seconds(tensors_.device, both) : forward);
    }
  }

  template <class Optimizer, class Options>
  void time_optimizer(std::string_view name, const Shape& shape, bool large, const Options& options) const {
    if (!name.contains(filter_)) return;
    std::vector<Parameter> parameters;
    for (int i = 0; i < 64; ++i) parameters.emplace_back(randn(shape, tensors_)).set_grad(randn(shape, tensors_));
    Optimizer optimizer(parameters, options);
    const double seconds = median_seconds(tensors_.device, [&] { optimizer.step(); });
    report(name, large, true, seconds, seconds);
  }

  // Of as many tensors as an optimizer has here.
  void time_copies(const Shape& shape, bool large) const {
    const auto time = [&](std::string_view name, const std::function<void()>& work) {
      if (!name.contains(filter_)) return;
      const double seconds = median_seconds(tensors_.device, work);
      report(name, large, true, seconds, seconds);
    };
    TensorMap state;
    for (int i = 0; i < 64; ++i) state[std::to_string(i)] = randn(shape, tensors_);
    const std::string path =
        std::filesystem::temp_directory_path() / fmt::format("volute-bench-{:x}.safetensors", std::random_device()());
    save(path, state);
    time("save", [&] { save(path, state); });
    time("load", [&] { static_cast<void>(load(path, tensors_.device)); });
    std::filesystem::remove(path);
    if (!is_accelerator(tensors_.device)) return;
    const Tensor there = randn({64 * shape[0], shape[1]}, tensors_);
    const Tensor here = there.to(Device());
    time("to_device", [&] { static_cast<void>(here.to(tensors_.device)); });
    time("to_host", [&] { static_cast<void>(there.to(Device())); });
  }

  static void report(std::string_view name, bool large, bool dense, double forward, double both) {
    fmt::println("{},{},{},{:.2f},{:.2f}", name, large ? "large" : "small", dense ? "dense" : "permuted", forward * 1e6,
                 both * 1e6);
    std::fflush(stdout);
  }

  std::string filter_;
  TensorOptions tensors_;
};

}  // namespace

void bench_ops(const BenchOptions& options) { Bench(options).run(); }

}  // namespace volute::cli
