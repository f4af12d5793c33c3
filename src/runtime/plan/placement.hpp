// Gives every stored value its memory, by lifetime.
#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "runtime/plan/schedule.hpp"

namespace volute::runtime {

/// Hands out offsets in a span of memory that grows as little as it can.
class Arena {
 public:
  std::size_t take(std::size_t bytes);
  void give_back(std::size_t offset, std::size_t bytes);
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::map<std::size_t, std::size_t> gaps_;  ///< Sizes by offset.
  std::size_t size_ = 0;
};

/// Memory that one value after another may occupy.
struct Home {
  std::size_t bytes = 0;
  int input = -1;   ///< The ready slot that it comes from.
  int result = -1;  ///< The escaping slot that it goes to. With neither, it is part of the arena.
  std::size_t first_step = 0;
  std::size_t last_step = 0;
  std::size_t last_write = 0;
};

struct Placement {
  explicit Placement(const Schedule& schedule);

  std::vector<const Step*> steps;  ///< Those that launch a kernel, in order. Copies in place and blanks launch none.
  std::vector<Home> homes;
  std::vector<int> home_of;  ///< By slot, or -1.
};

}  // namespace volute::runtime
