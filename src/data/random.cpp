#include <volute/data/random.hpp>

#include <cmath>
#include <numbers>
#include <utility>

#include "core/fail.hpp"

namespace volute::data {

Random::Random(std::initializer_list<std::uint64_t> keys) {
  for (const std::uint64_t key : keys) state_ = bits() ^ key;
  state_ = bits();
}

// SplitMix64.
std::uint64_t Random::bits() {
  std::uint64_t value = state_ += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

double Random::uniform(double low, double high) {
  return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53;
}

std::int64_t Random::integer(std::int64_t low, std::int64_t high) {
  require(low < high, "Random::integer: the range [{}, {}) is empty", low, high);
  const auto first = static_cast<std::uint64_t>(low);
  return static_cast<std::int64_t>(first + bits() % (static_cast<std::uint64_t>(high) - first));
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

std::vector<std::int64_t> Random::permutation(std::int64_t count) {
  require(count >= 0, "Random::permutation: the count {} is negative", count);
  std::vector<std::int64_t> order(count);
  for (std::int64_t i = 0; i < count; ++i) {
    order[i] = i;
    std::swap(order[i], order[integer(0, i + 1)]);
  }
  return order;
}

}  // namespace volute::data
