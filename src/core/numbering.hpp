#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace volute {

/// Gives numbers to objects by address. Unlike std::unordered_map it allocates nothing per entry, which every op would
/// pay for.
class Numbering {
 public:
  /// The object's number, which is `next` if it had none.
  int number(const void* object, int next) {
    if (2 * used_.size() >= table_.size()) grow();
    std::size_t i = (reinterpret_cast<std::uintptr_t>(object) * 0x9E3779B97F4A7C15U) >> 32U;
    for (;; ++i) {
      Entry& entry = table_[i & (table_.size() - 1)];
      if (entry.object == object) return entry.number;
      if (entry.object != nullptr) continue;
      entry = {object, next};
      used_.push_back(i & (table_.size() - 1));
      return next;
    }
  }

  void clear() {
    for (const std::size_t i : used_) table_[i] = {};
    used_.clear();
  }

 private:
  struct Entry {
    const void* object = nullptr;
    int number = 0;
  };

  void grow() {
    const std::vector<Entry> old =
        std::exchange(table_, std::vector<Entry>(std::max<std::size_t>(64, 4 * table_.size())));
    for (const std::size_t i : std::exchange(used_, {})) number(old[i].object, old[i].number);
  }

  std::vector<Entry> table_;
  std::vector<std::size_t> used_;
};

}  // namespace volute
