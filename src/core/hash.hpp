// 64-bit fingerprints, which stand for whole records, plans and tasks in the caches.
#pragma once

#include <cstdint>
#include <string_view>

namespace volute {

class Hash {
 public:
  /// Takes integers, enums and bools.
  template <class... Words>
  Hash& add(Words... words) {
    (mix(static_cast<std::uint64_t>(words)), ...);
    return *this;
  }

  template <class Range>
  Hash& add_each(const Range& words) {
    for (const auto word : words) add(word);
    return add(std::size(words));
  }

  [[nodiscard]] std::uint64_t value() const { return state_; }

 private:
  // Folding the halves of a wide product spreads every bit of the word over the state.
  void mix(std::uint64_t word) {
    const auto product = static_cast<__uint128_t>(state_ ^ word) * 0xD1342543DE82EF95U;
    state_ = (static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U)) + 0x2545F4914F6CDD1DU;
  }

  std::uint64_t state_ = 0x9E3779B97F4A7C15U;
};

}  // namespace volute
