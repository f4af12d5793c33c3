#include <fmt/base.h>
#include <volute/ops/creation.hpp>
#include <volute/runtime.hpp>

#include <cstdio>

#include "bench/bench.hpp"
#include "bench/inputs.hpp"
#include "bench/shapes.hpp"

namespace volute::cli {
namespace {

struct Operands {
  Tensor x;
  Tensor w;
  Tensor dy;
};

void time_shape(const ConvShape& shape, const TensorOptions& tensors) {
  // A GPU goes round several sets, so that none is found in its cache. The weights are not parameters, so each pass
  // packs them anew.
  std::vector<Operands> sets(is_accelerator(tensors.device) ? 6 : 1);
  for (Operands& set : sets) {
    set.x = randn_channels_last(shape.input, tensors);
    set.w = randn_channels_last(shape.weight, tensors);
    set.dy = randn_channels_last(conv(set.x, set.w, shape.options).shape(), tensors);
  }
  const auto micros = [&](const auto& pass) {
    const double seconds = median_seconds(tensors.device, [&] {
      std::vector<Tensor> results;
      results.reserve(sets.size());
      for (const Operands& set : sets) results.push_back(pass(set));
      flush();
    });
    return seconds * 1e6 / static_cast<double>(sets.size());
  };
  const double forward = micros([&](const Operands& set) { return conv(set.x, set.w, shape.options); });
  const double data =
      micros([&](const Operands& set) { return conv_data_grad(set.dy, set.w, shape.input, shape.options); });
  const double weight =
      micros([&](const Operands& set) { return conv_weight_grad(set.dy, set.x, shape.weight, shape.options); });
  const auto& [x, w, dy] = sets[0];
  const double gflop = 2e-9 * static_cast<double>(dy.numel()) * static_cast<double>(w[0].numel());
  const double mbytes = 1e-6 * static_cast<double>((x.numel() + w.numel() + dy.numel()) * size_of(x.dtype()));
  fmt::println("{},{},{:.1f},{:.1f},{:.1f},{:.3f},{:.2f}", shape.name, shape.path, forward, data, weight, gflop,
               mbytes);
  std::fflush(stdout);
}

}  // namespace

void bench_conv(const BenchOptions& options) {
  const TensorOptions tensors{parse_dtype(options.dtype), Device(options.device)};
  const std::vector<ConvShape> shapes = read_shapes(options.shapes, is_accelerator(tensors.device));
  fmt::println("name,path,forward_us,data_grad_us,weight_grad_us,gflop,mbytes");
  for (const ConvShape& shape : shapes) {
    if ((shape.name + ' ' + shape.path).contains(options.filter)) time_shape(shape, tensors);
  }
}

}  // namespace volute::cli
