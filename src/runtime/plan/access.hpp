// How a loop over 0, 1, 2, ... walks through a value's memory. Since it forgets shapes, a map can be substituted into
// its consumer through any reshape, transpose or broadcast that lies between them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/layout.hpp"

namespace volute::runtime {

class Access {
 public:
  /// One digit of the loop's counter, and how far it moves in memory.
  struct Digit {
    std::int64_t size = 0;
    std::int64_t stride = 0;

    friend bool operator==(const Digit&, const Digit&) = default;
  };

  Access() = default;
  /// Visits the layout's axes in `order`, the outermost first.
  Access(const Layout& layout, const Ints& order);
  /// Visits each of `count` elements in turn.
  static Access linear(std::int64_t count);

  /// The fastest first. None has size 1 or could be merged with the next, so equal walks have equal digits.
  [[nodiscard]] std::span<const Digit> digits() const { return std::span(digits_).first(rank_); }
  /// How many different elements it visits.
  [[nodiscard]] std::int64_t footprint() const;
  /// The stride of a step that moves the counter on by `distance`.
  [[nodiscard]] std::int64_t stride_at(std::int64_t distance) const;
  /// This walk when its counter is itself walked by `outer`, if digits can describe that.
  [[nodiscard]] std::optional<Access> through(const Access& outer) const;

  friend bool operator==(const Access&, const Access&) = default;

 private:
  /// False if there is no room.
  bool push(std::int64_t size, std::int64_t stride);

  std::array<Digit, max_rank> digits_{};
  std::size_t rank_ = 0;
};

/// The fewest axes, the outermost first, along which each of the accesses has one stride, if a tensor can have as many.
std::optional<Shape> common_shape(std::span<const Access* const> accesses);

}  // namespace volute::runtime
