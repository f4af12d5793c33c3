#include "data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "runtime/record.hpp"

namespace volute::data {
namespace {

/// One pixel. With under four channels, the last lanes hold the next pixel's and are ignored.
using Lanes = float __attribute__((vector_size(16)));
constexpr std::int64_t lanes = 4;
/// What stands for 1 among integer weights.
constexpr std::int32_t fixed_one = 1 << 22;

/// For each pixel of the result along one axis, a run of source pixels and their weights.
template <class Weight>
struct Filter {
  Filter(const Stretch& stretch, std::int64_t size) : firsts(stretch.count) {
    const double step = stretch.length / static_cast<double>(stretch.count);
    const double radius = std::max(step, 1.0);
    const bool copies = step == 1 && stretch.start == std::floor(stretch.start);
    taps = copies ? 1 : std::min(size, static_cast<std::int64_t>(std::ceil(2 * radius)));
    weights.resize(stretch.count * taps);
    std::vector<double> run(taps);
    for (std::int64_t i = 0; i < stretch.count; ++i) {
      const auto place = static_cast<double>(stretch.reversed ? stretch.count - 1 - i : i);
      const double centre = stretch.start + (place + 0.5) * step - 0.5;
      firsts[i] = std::clamp<std::int64_t>(static_cast<std::int64_t>(std::floor(centre - radius)) + 1, 0, size - taps);
      if (centre < -0.5 || centre > static_cast<double>(size) - 0.5) continue;
      double total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        total += run[tap] = std::max(0.0, 1 - std::abs(static_cast<double>(firsts[i] + tap) - centre) / radius);
      }
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const double share = run[tap] / total;
        weights[i * taps + tap] = std::is_integral_v<Weight> ? std::round(share * fixed_one) : share;
      }
    }
  }

  std::int64_t taps;
  std::vector<std::int64_t> firsts;
  std::vector<Weight> weights;
};

void add_row(const std::uint8_t* __restrict row, float weight, float* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(row[i]);
}

/// Each store spills into the next pixel's place, which is written after it.
void filter_row(const float* row, const Filter<float>& filter, std::int64_t channels, float* result) {
  const float* weight = filter.weights.data();
  for (const std::int64_t first : filter.firsts) {
    Lanes sum{};
    for (std::int64_t tap = 0; tap < filter.taps; ++tap) {
      Lanes pixel;
      std::memcpy(&pixel, row + (first + tap) * channels, sizeof pixel);
      sum += *weight++ * pixel;
    }
    std::memcpy(result, &sum, sizeof sum);
    result += channels;
  }
}

void round_row(const float* __restrict row, std::uint8_t* __restrict result, std::int64_t count) {
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): no value is negative, and this form vectorises.
  for (std::int64_t i = 0; i < count; ++i) result[i] = static_cast<std::uint8_t>(static_cast<int>(row[i] + 0.5F));
}

std::vector<std::uint8_t> filter_at_once(const Pixels& source, const Window& window) {
  const Filter<float> down(window.rows, source.height);
  const Filter<float> across(window.columns, source.width);
  const std::int64_t channels = source.channels;
  const auto [left, right] = std::minmax(across.firsts.front(), across.firsts.back());
  const std::int64_t offset = left * channels;
  const std::int64_t span = (right + across.taps) * channels - offset;
  const std::int64_t row_size = window.columns.count * channels;

  std::vector<float> blended(source.width * channels + lanes);
  std::vector<float> filtered(row_size + lanes);
  std::vector<std::uint8_t> result(window.rows.count * row_size);
  for (std::int64_t y = 0; y < window.rows.count; ++y) {
    std::fill_n(&blended[offset], span, 0.0F);
    for (std::int64_t tap = 0; tap < down.taps; ++tap) {
      const std::uint8_t* const row = source.data + (down.firsts[y] + tap) * source.width * channels;
      const float weight = down.weights[y * down.taps + tap];
      if (weight != 0) add_row(row + offset, weight, &blended[offset], span);
    }
    filter_row(blended.data(), across, channels, filtered.data());
    round_row(filtered.data(), &result[y * row_size], row_size);
  }
  return result;
}

/// Filters the middle axis of [outer, size, inner] in fixed point.
std::vector<std::uint8_t> filter_axis(const std::uint8_t* source, std::int64_t outer, std::int64_t size,
                                      std::int64_t inner, const Stretch& stretch) {
  const Filter<std::int32_t> filter(stretch, size);
  std::vector<std::uint8_t> result(outer * stretch.count * inner);
  std::uint8_t* next = result.data();
  for (std::int64_t line = 0; line < outer; ++line) {
    for (std::int64_t place = 0; place < stretch.count; ++place) {
      const std::uint8_t* const run = source + (line * size + filter.firsts[place]) * inner;
      const std::int32_t* const weights = &filter.weights[place * filter.taps];
      for (std::int64_t i = 0; i < inner; ++i) {
        std::int32_t sum = fixed_one / 2;
        for (std::int64_t tap = 0; tap < filter.taps; ++tap) sum += weights[tap] * run[tap * inner + i];
        *next++ = std::min(sum / fixed_one, 255);
      }
    }
  }
  return result;
}

/// First along the result's rows, then along its columns.
std::vector<std::uint8_t> filter_in_turn(const Pixels& source, const Window& window) {
  const auto [data, height, width, channels] = source;
  if (window.transposed) {
    const auto half = filter_axis(data, 1, height, width * channels, window.rows);
    return filter_axis(half.data(), window.rows.count, width, channels, window.columns);
  }
  const auto half = filter_axis(data, height, width, channels, window.columns);
  return filter_axis(half.data(), 1, height, window.columns.count * channels, window.rows);
}

}  // namespace

Tensor resample(const Pixels& source, const Window& window) {
  const std::int64_t channels = source.channels;
  std::vector<std::uint8_t> result = window.exact ? filter_in_turn(source, window) : filter_at_once(source, window);
  Shape shape{window.rows.count, window.columns.count, channels};
  if (window.transposed) {
    const std::vector<std::uint8_t> stored = result;
    for (std::int64_t pixel = 0; pixel < shape[0] * shape[1]; ++pixel) {
      const std::int64_t place = pixel % shape[1] * shape[0] + pixel / shape[1];
      std::copy_n(&stored[pixel * channels], channels, &result[place * channels]);
    }
    std::swap(shape[0], shape[1]);
  }
  return runtime::upload(result.data(), shape, DType::u8, {}).permute({2, 0, 1});
}

}  // namespace volute::data
