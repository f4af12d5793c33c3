#pragma once

#include <volute/error.hpp>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace volute::data {

/// Random numbers on the host that depend on their keys alone, so that threads and restarts do not change them.
class VOLUTE_API Random {
 public:
  /// Keys are such as a seed, an epoch and a sample's index.
  Random(std::initializer_list<std::uint64_t> keys = {});

  /// 64 random bits.
  std::uint64_t bits();
  /// Uniform in [low, high).
  double uniform(double low = 0, double high = 1);
  /// An integer in [low, high).
  std::int64_t integer(std::int64_t low, std::int64_t high);
  /// True with a probability.
  bool chance(double probability) { return uniform() < probability; }
  /// Normal, with mean 0 and variance 1.
  double normal();
  /// The integers below `count` in random order.
  std::vector<std::int64_t> permutation(std::int64_t count);

 private:
  std::uint64_t state_ = 0;
};

}  // namespace volute::data
