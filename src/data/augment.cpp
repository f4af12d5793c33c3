#include <volute/data/augment.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>
#include <volute/ops/index.hpp>
#include <volute/ops/join.hpp>

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/fail.hpp"
#include "data/resample.hpp"

namespace volute::data {
namespace {

/// Rounds as torchvision's Resize and CenterCrop do, so that published models see the pictures they were tested on.
Window central_part(double share, double height, double width, std::int64_t rows, std::int64_t columns) {
  const double scale = std::max(std::round(static_cast<double>(rows) / share) / height,
                                std::round(static_cast<double>(columns) / share) / width);
  const auto stretch = [&](double size, std::int64_t count) {
    const double scaled = std::floor(size * scale + 1e-6);
    const double step = size / scaled;
    const auto kept = static_cast<double>(count);
    return Stretch{std::nearbyint((scaled - kept) / 2) * step, kept * step, count};
  };
  return {stretch(height, rows), stretch(width, columns)};
}

std::optional<Window> random_part(double min_area, double height, double width, std::int64_t rows, std::int64_t columns,
                                  Random& random) {
  constexpr int attempts = 10;
  const double max_distortion = std::log(4.0 / 3);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = height * width * random.uniform(min_area, 1);
    const double aspect =
        std::exp(random.uniform(-max_distortion, max_distortion)) * static_cast<double>(columns) / rows;
    const double tall = std::sqrt(area / aspect);
    const double wide = tall * aspect;
    if (tall <= height && wide <= width) {
      return Window{{random.uniform(0, height - tall), tall, rows}, {random.uniform(0, width - wide), wide, columns}};
    }
  }
  return std::nullopt;
}

/// The logarithm of a Gamma(shape) variate, by Marsaglia and Tsang's method.
double log_gamma_variate(double shape, Random& random) {
  const double d = shape + 2.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d * (1 - v + std::log(v))) {
      return std::log(d * v) + std::log(1 - random.uniform()) / shape;
    }
  }
}

}  // namespace

Window choose_window(const Framing& framing, std::int64_t height, std::int64_t width, Random& random) {
  const std::int64_t rows = framing.size.empty() ? height : framing.size[0];
  const std::int64_t columns = framing.size.empty() ? width : framing.size.back();
  require(framing.size.size() <= 2 && rows > 0 && columns > 0 && rows <= max_pixels / columns,
          "frame: the size {} is not one or two positive numbers that make at most {} pixels", framing.size,
          max_pixels);
  require(framing.centre > 0 && framing.centre <= 1 && framing.min_area > 0 && framing.min_area <= 1,
          "frame: centre {} and min_area {} must be in (0, 1]", framing.centre, framing.min_area);
  require(framing.shift >= 0 && framing.shift <= max_pixels, "frame: the shift {} is out of range", framing.shift);

  std::optional<Window> window;
  if (framing.min_area < 1) window = random_part(framing.min_area, height, width, rows, columns, random);
  if (!window) window = central_part(framing.centre, height, width, rows, columns);
  for (Stretch* const stretch : {&window->rows, &window->columns}) {
    stretch->start += random.integer(-framing.shift, framing.shift + 1) * stretch->length / stretch->count;
  }
  window->columns.reversed = random.chance(framing.flip);
  window->exact = framing.min_area == 1;
  return *window;
}

Tensor frame(const Tensor& picture, const Framing& framing, Random& random) {
  require(picture.dtype() == DType::u8 && picture.rank() == 3 && picture.size(0) <= 4 && picture.numel() > 0,
          "frame: expected u8 [C, H, W] with 1 to 4 channels, got {} {}", picture.dtype(), picture.shape());
  const auto bytes = picture.permute({1, 2, 0}).to_vector<std::uint8_t>();
  const Pixels pixels{bytes.data(), picture.size(1), picture.size(2), picture.size(0)};
  return resample(pixels, choose_window(framing, pixels.height, pixels.width, random));
}

Tensor normalize(const Tensor& pictures, const Normalization& normalization) {
  require(pictures.rank() == 3 || pictures.rank() == 4, "normalize: expected [C, H, W] or [N, C, H, W], got {}",
          pictures.shape());
  const auto by_channel = [&](const std::vector<float>& values) -> Operand {
    if (values.size() == 1) return values[0];
    require(std::ssize(values) == pictures.size(-3), "normalize: {} numbers do not fit the channels of {}",
            values.size(), pictures.shape());
    return tensor(values, {std::ssize(values), 1, 1}, {.device = pictures.device()});
  };
  const Tensor scaled = pictures.dtype() == DType::u8 ? pictures.to(DType::f32) / 255 : pictures.to(DType::f32);
  return (scaled - by_channel(normalization.mean)) / by_channel(normalization.deviation);
}

Mixed mixup(const Tensor& inputs, const Tensor& labels, std::int64_t classes, double alpha, Random& random) {
  require(alpha > 0 && std::isfinite(alpha), "mixup: alpha must be positive, got {}", alpha);
  require(is_floating(inputs.dtype()) && inputs.rank() > 0 && labels.shape() == Shape{inputs.size(0)},
          "mixup: expected floating inputs [N, ...] and labels [N], got {} {} and {}", inputs.dtype(), inputs.shape(),
          labels.shape());
  const double own = log_gamma_variate(alpha, random);
  const double weight = 1 / (1 + std::exp(own - log_gamma_variate(alpha, random)));
  const auto blend = [&](const Tensor& x) { return lerp(x, roll(x, 1, 0), weight); };
  return {blend(inputs), blend(one_hot(labels, classes).to(DType::f32))};
}

}  // namespace volute::data
