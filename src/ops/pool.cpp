#include <volute/ops/pool.hpp>

#include <algorithm>

#include "ops/bands.hpp"
#include "ops/common.hpp"

namespace volute {
namespace {

struct Pooling {
  Tensor forward(const Tensor& x) const;
  Tensor backward(const Tensor& dy, const Tensor& taps) const;
  // The cells of x that max pooling's taps name.
  Tensor follow(const Tensor& x, const Tensor& taps) const;

  vl_pool pool;
  Shape input;
  Shape output;
};

Tensor Pooling::forward(const Tensor& x) const {
  const auto [y, taps] = runtime::pool(pool, x, output);
  return History("pool", y).wrt(
      x, [*this](const Tensor& dy, const Tensor& saved) { return backward(dy, saved); }, taps);
}

Tensor Pooling::backward(const Tensor& dy, const Tensor& taps) const {
  const auto rule = [*this](const Tensor& ddx, const Tensor& saved) {
    return saved.defined() ? follow(ddx, saved) : forward(ddx);
  };
  return History("pool_grad", runtime::pool_grad(pool, dy, taps, input)).wrt(dy, rule, taps);
}

Tensor Pooling::follow(const Tensor& x, const Tensor& taps) const {
  const vl_window& window = pool.window;
  Tensor tap = taps.to(DType::i64);
  Tensor place = zeros_like(tap);
  std::int64_t step = 1;
  for (int axis = x.rank() - 1, i = 2; axis >= 2; step *= input[axis--], --i) {
    const Tensor corner =
        along_axis(arange(output[axis], {.device = x.device()}), axis, x.rank()) * window.stride[i] - window.before[i];
    place += (corner + remainder(tap, window.kernel[i]) * window.dilation[i]) * step;
    tap = floor_divide(tap, window.kernel[i]);
  }
  return gather_clamped(x.flatten(2), 2, place.flatten(2)).reshape(output);
}

Tensor pool(const char* op, vl_pool_mode mode, const Tensor& x, const Ints& kernel_size,
            const MaxPoolOptions& options) {
  expect_floating(op, x);
  const int dimensions = spatial_rank(op, x.shape());
  const Ints kernel = per_dimension(op, "kernel size", kernel_size, dimensions, 1);
  const Ints stride = options.stride.empty() ? kernel : per_dimension(op, "stride", options.stride, dimensions, 1);
  const Ints padding = per_dimension(op, "padding", options.padding, dimensions, 0);
  const Ints dilation = per_dimension(op, "dilation", options.dilation, dimensions, 1);
  Pooling pooling{{{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {}, {}}, x.size(0), x.size(1), mode},
                  x.shape(),
                  x.shape()};
  vl_window& window = pooling.pool.window;
  for (int d = 0, i = 3 - dimensions; d < dimensions; ++d, ++i) {
    require(padding[d] <= kernel[d] / 2, "{}: the padding {} is more than half the kernel {}", op, padding, kernel);
    const std::int64_t size = x.size(d + 2);
    const std::int64_t room =
        size + 2 * padding[d] - (kernel[d] - 1) * dilation[d] - 1 + (options.ceil_mode ? stride[d] - 1 : 0);
    require(size > 0 && room >= 0, "{}: the kernel {} does not fit an input of shape {}", op, kernel, x.shape());
    const std::int64_t last = room / stride[d];
    const bool starts_outside = options.ceil_mode && last * stride[d] >= size + padding[d];
    window.input[i] = size;
    window.output[i] = pooling.output[d + 2] = starts_outside ? last : last + 1;
    window.kernel[i] = kernel[d];
    window.stride[i] = stride[d];
    window.dilation[i] = dilation[d];
    window.before[i] = window.after[i] = padding[d];
  }
  return pooling.forward(x);
}

// Each output averages, or takes the greatest of, all the cells that it overlaps.
Bands even_windows(std::int64_t size, std::int64_t count) {
  Bands bands(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t start = i * size / count;
    const std::int64_t length = ((i + 1) * size + count - 1) / count - start;
    bands.begin(start);
    for (std::int64_t k = 0; k < length; ++k) bands.add(1 / static_cast<double>(length));
  }
  return bands;
}

Tensor adaptive_pool(const char* op, vl_pool_mode mode, const Tensor& x, const Ints& output_size) {
  expect_floating(op, x);
  const Ints sizes = per_dimension(op, "output size", output_size, spatial_rank(op, x.shape()), 1);
  require(row_length(x.shape(), ~3U) > 0, "{}: the input of shape {} is empty", op, x.shape());
  if (mode != VL_POOL_MAX && sizes.numel() == 1) return mean_over(x, ~3U, x.dtype());
  Ints kernel = sizes;
  bool divides = true;
  for (int d = 0; d < sizes.size(); ++d) {
    kernel[d] = x.size(d + 2) / sizes[d];
    divides &= x.size(d + 2) % sizes[d] == 0;
  }
  if (divides) return pool(op, mode, x, kernel, {});

  std::vector<Bands> axes;
  axes.reserve(sizes.size());
  for (int d = 0; d < sizes.size(); ++d) axes.push_back(even_windows(x.size(d + 2), sizes[d]));
  if (mode != VL_POOL_MAX) return filter_axes(op, x, std::move(axes));
  Tensor runs = x;
  for (int d = 0; d < sizes.size(); ++d) {
    if (x.size(d + 2) % sizes[d] == 0) continue;
    runs = axes[d].unfold(runs, d + 2);
    kernel[d] = runs.size(d + 2) / sizes[d];
  }
  return pool(op, mode, runs, kernel, {});
}

}  // namespace

Tensor max_pool(const Tensor& x, const Ints& kernel_size, const MaxPoolOptions& options) {
  return pool("max_pool", VL_POOL_MAX, x, kernel_size, options);
}

Tensor avg_pool(const Tensor& x, const Ints& kernel_size, const AvgPoolOptions& options) {
  return pool("avg_pool", options.count_include_pad ? VL_POOL_AVERAGE_PADDED : VL_POOL_AVERAGE, x, kernel_size,
              {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
}

Tensor adaptive_avg_pool(const Tensor& x, const Ints& output_size) {
  return adaptive_pool("adaptive_avg_pool", VL_POOL_AVERAGE, x, output_size);
}
Tensor adaptive_max_pool(const Tensor& x, const Ints& output_size) {
  return adaptive_pool("adaptive_max_pool", VL_POOL_MAX, x, output_size);
}

}  // namespace volute
