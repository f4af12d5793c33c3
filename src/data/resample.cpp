#include "data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/record.hpp"

namespace volute::data {
namespace {

/// One pixel. With under four channels, the last lanes hold the next pixel's and are ignored.
using Lanes = float __attribute__((vector_size(16)));
constexpr std::int64_t lanes = 4;

/// For each pixel of the result along one axis, a run of source pixels and their weights.
struct Filter {
  Filter(const Stretch& stretch, std::int64_t size) : firsts(stretch.count) {
    const double step = stretch.length / static_cast<double>(stretch.count);
    const double radius = std::max(step, 1.0);
    const bool copies = step == 1 && stretch.start == std::floor(stretch.start);
    taps = copies ? 1 : std::min(size, static_cast<std::int64_t>(std::ceil(2 * radius)));
    weights.resize(stretch.count * taps);
    for (std::int64_t i = 0; i < stretch.count; ++i) {
      const auto place = static_cast<double>(stretch.reversed ? stretch.count - 1 - i : i);
      const double centre = stretch.start + (place + 0.5) * step - 0.5;
      firsts[i] = std::clamp<std::int64_t>(static_cast<std::int64_t>(std::floor(centre - radius)) + 1, 0, size - taps);
      if (centre < -0.5 || centre > static_cast<double>(size) - 0.5) continue;
      float* const run = &weights[i * taps];
      float total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        total += run[tap] = std::max(0.0, 1 - std::abs(static_cast<double>(firsts[i] + tap) - centre) / radius);
      }
      for (std::int64_t tap = 0; tap < taps; ++tap) run[tap] /= total;
    }
  }

  std::int64_t taps;
  std::vector<std::int64_t> firsts;
  std::vector<float> weights;
};

void add_row(const std::uint8_t* __restrict row, float weight, float* __restrict sums, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += weight * static_cast<float>(row[i]);
}

/// Each store spills into the next pixel's place, which is written after it.
void filter_row(const float* row, const Filter& filter, std::int64_t channels, float* result) {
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

}  // namespace

Tensor resample(const Pixels& source, const Window& window) {
  const Filter down(window.rows, source.height);
  const Filter across(window.columns, source.width);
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
