#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/settings.hpp"

namespace volute::runtime {

/// While it lives, this thread's calls of take_random give the entries of `draws`, and add to them once they run out.
/// A second tape over the same list thus repeats the numbers, whatever other threads have drawn since.
class RandomTape {
 public:
  explicit RandomTape(std::vector<std::int64_t>& draws) : draws_(draws) {}

  std::int64_t take(std::int64_t count);

 private:
  std::vector<std::int64_t>& draws_;
  std::size_t next_ = 0;
  RandomTape* outer_ = this_thread().random_tape;
  Scoped<RandomTape*> current_{this_thread().random_tape, this};
};

}  // namespace volute::runtime
