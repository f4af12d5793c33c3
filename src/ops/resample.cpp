#include <volute/ops/join.hpp>
#include <volute/ops/resample.hpp>

#include <algorithm>
#include <cmath>

#include "ops/bands.hpp"
#include "ops/common.hpp"

namespace volute {
namespace {

// `step` is how far the input moves for each cell of the output.
Bands resizing(std::int64_t size, std::int64_t count, double step, const InterpolateOptions& options) {
  const auto last = static_cast<double>(size - 1);
  const bool nearest = options.mode == Interpolation::nearest;
  if (count == size) return Bands::identity(size);
  if (options.align_corners) step = count > 1 ? last / static_cast<double>(count - 1) : 0;
  // PyTorch finds the nearest cell in f32, and models that it trained expect the same one.
  const bool rounds = nearest && (count % size != 0 || step != static_cast<double>(size) / static_cast<double>(count));
  Bands bands(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const auto place = static_cast<double>(i);
    double source = rounds    ? static_cast<float>(place) * static_cast<float>(step)
                    : nearest ? (place + 0.5) * step
                              : place * step + (options.align_corners ? 0 : (step - 1) / 2);
    source = std::clamp(source, 0.0, last);
    const double fraction = nearest ? 0 : source - std::floor(source);
    bands.begin(static_cast<std::int64_t>(source));
    bands.add(1 - fraction);
    if (fraction > 0) bands.add(fraction);
  }
  return bands;
}

// Lengthens a few long signals by a whole factor, where a table for each output would outweigh the signals.
Tensor stretched(const Tensor& x, std::int64_t factor, Interpolation mode) {
  if (mode == Interpolation::nearest) return repeat_interleave(x, factor, 2);
  const Tensor padded = pad(x, {1, 1}, PaddingMode::replicate).unsqueeze(3);
  const Tensor shift = (arange(factor, {wide(x.dtype()), x.device()}) + 0.5) / factor - 0.5;
  const Tensor neighbour = where(shift < 0, padded.slice(2, 0, -2), padded.slice(2, 2));
  return fma(padded.slice(2, 1, -1), 1 - abs(shift), neighbour * abs(shift), x.dtype()).flatten(2);
}

// From [-1, 1] to the cells of an axis.
Tensor to_cells(const Tensor& coordinate, std::int64_t size, const GridSampleOptions& options) {
  const auto span = static_cast<double>(options.align_corners ? size - 1 : size);
  const double edge = options.align_corners ? 0 : -0.5;
  Tensor place = fma(coordinate + 1, span / 2, edge);
  if (options.padding_mode == GridPadding::zeros) return place;
  if (options.padding_mode == GridPadding::reflection && span > 0)
    place = span - abs(span - remainder(place - edge, 2 * span)) + edge;
  return zero_where(place <= 0, where(place >= size - 1, size - 1, place));
}

Tensor rearranged(const Tensor& x, const Shape& apart, const Ints& order, const Shape& last_three) {
  Shape shape = x.shape();
  std::ranges::copy(last_three, shape.end() - 3);
  return x.reshape(apart).permute(order).reshape(shape);
}

std::int64_t images_in(const Tensor& x) { return Shape(x.shape().begin(), x.shape().end() - 3).numel(); }

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  constexpr const char* op = "interpolate";
  const int dimensions = spatial_rank(op, x.shape());
  const std::vector<double>& factors = options.scale_factor;
  require(options.size.empty() != factors.empty(), "{}: expected either a size or a scale factor", op);
  require(factors.size() <= 1 || std::ssize(factors) == dimensions, "{}: {} scale factors do not fit {} dimensions", op,
          factors.size(), dimensions);
  require(options.mode == Interpolation::linear || !options.align_corners, "{}: only the linear mode aligns corners",
          op);
  if (options.mode == Interpolation::linear) expect_floating(op, x);
  std::vector<Bands> axes;
  for (int d = 0; d < dimensions; ++d) {
    const auto size = static_cast<double>(x.size(d + 2));
    const double factor = factors.empty() ? 0 : factors[d % factors.size()];
    const double count = factors.empty()
                             ? static_cast<double>(per_dimension(op, "size", options.size, dimensions, 1)[d])
                             : std::floor(size * factor);
    require(size > 0 && count >= 1 && count < 0x1p31, "{}: axis {} of the shape {} cannot become {} cells", op, d + 2,
            x.shape(), count);
    const double ratio = factors.empty() ? count / size : factor;
    if (dimensions == 1 && x.numel() < 32 * x.size(2) && ratio > 1 && ratio == std::floor(ratio) &&
        !options.align_corners)
      return stretched(x, std::llround(ratio), options.mode);
    axes.push_back(resizing(x.size(d + 2), static_cast<std::int64_t>(count),
                            factors.empty() ? size / count : 1 / factor, options));
  }
  return filter_axes(op, x, std::move(axes));
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  constexpr const char* op = "grid_sample";
  const int dimensions = spatial_rank(op, x.shape());
  expect_floating(op, x);
  expect_floating(op, grid);
  runtime::expect_one_device(op, x, grid);
  require(row_length(x.shape(), ~3U) > 0, "{}: the input of shape {} has no cells to read", op, x.shape());
  require(grid.rank() == x.rank() && grid.size(0) == x.size(0) && grid.size(-1) == dimensions,
          "{}: a grid of shape {} does not fit an input of shape {}", op, grid.shape(), x.shape());
  const std::vector<Tensor> coordinates = unbind(wide(grid).flatten(1, -2).unsqueeze(1), -1);
  // Each corner of the cell round a point: its place in the flattened input, and its weight.
  const Tensor none = zeros_like(coordinates[0]);
  std::vector<std::pair<Tensor, Tensor>> corners{{none.to(DType::i64), none + 1}};
  for (int axis = 2; axis < x.rank(); ++axis) {
    const std::int64_t size = x.size(axis);
    const Tensor place = to_cells(coordinates[x.rank() - 1 - axis], size, options);
    const bool nearest = options.mode == Interpolation::nearest;
    const Tensor low = nearest ? round(place) : floor(place);
    const Tensor fraction = nearest ? none : place - low;
    for (const auto& [index, weight] : std::exchange(corners, {})) {
      for (int side = 0; side < (nearest ? 1 : 2); ++side) {
        const Tensor cell = low.detach() + side;
        const Tensor outside = ~((cell >= 0) & (cell < size));
        corners.emplace_back(index * size + zero_where(outside, cell).to(DType::i64),
                             zero_where(outside, weight * (side == 0 ? 1 - fraction : fraction)));
      }
    }
  }
  const Tensor cells = x.flatten(2);
  Tensor y = none;
  for (const auto& [index, weight] : corners)
    y = fma(gather_clamped(cells, 2, index.expand({-1, x.size(1), -1})), weight, y);
  Shape shape = x.shape();
  std::copy(grid.shape().begin() + 1, grid.shape().end() - 1, shape.begin() + 2);
  return y.to(x.dtype()).reshape(shape);
}

Tensor pixel_shuffle(const Tensor& x, std::int64_t upscale_factor) {
  const std::int64_t r = upscale_factor;
  require(x.rank() >= 3 && r > 0 && r <= x.size(-3) && x.size(-3) % (r * r) == 0,
          "pixel_shuffle: the shape {} does not fit the factor {}", x.shape(), r);
  const auto [channels, height, width] = std::tuple(x.size(-3) / (r * r), x.size(-2), x.size(-1));
  return rearranged(x, {images_in(x), channels, r, r, height, width}, {0, 1, 4, 2, 5, 3},
                    {channels, height * r, width * r});
}

Tensor pixel_unshuffle(const Tensor& x, std::int64_t downscale_factor) {
  const std::int64_t r = downscale_factor;
  require(x.rank() >= 3 && r > 0 && x.size(-2) % r == 0 && x.size(-1) % r == 0,
          "pixel_unshuffle: the shape {} does not fit the factor {}", x.shape(), r);
  const auto [channels, height, width] = std::tuple(x.size(-3), x.size(-2) / r, x.size(-1) / r);
  return rearranged(x, {images_in(x), channels, height, r, width, r}, {0, 1, 3, 5, 2, 4},
                    {channels * r * r, height, width});
}

}  // namespace volute
