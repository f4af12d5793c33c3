// Keeps memory busy while a product runs from cache: its loops ask for a few lines of the coming blocks at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace volute::cpu {

using std::int64_t;

inline void prefetch_lines(const char* first, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(first + byte, 0, 2);
  asm volatile("");  // GCC drops calls of a function that only prefetches.
}

class Prefetcher {
 public:
  /// What would crowd the product out of the second cache is left out.
  void add(const char* first, int64_t rows, int64_t bytes, int64_t stride) {
    if (count_ == areas_.size() || rows <= 0 || total_ + rows * bytes > 400'000) return;
    areas_[count_++] = stride == bytes ? Area{first, 1, rows * bytes, 0} : Area{first, rows, bytes, stride};
    total_ += rows * bytes;
  }

  /// Says how often step() will be called.
  void spread_over(int64_t steps) { quota_ = (total_ / steps / 64 + 1) * 64; }

  void step() {
    for (int64_t left = quota_; left > 0 && next_ < count_;) {
      Area& area = areas_[next_];
      const int64_t bytes = std::min(left, area.bytes - done_);
      prefetch_lines(area.row + done_, bytes);
      left -= bytes;
      done_ += bytes;
      if (done_ < area.bytes) return;
      done_ = 0;
      area.row += area.stride;
      if (--area.rows == 0) ++next_;
    }
  }

 private:
  struct Area {
    const char* row;
    int64_t rows;
    int64_t bytes;
    int64_t stride;
  };

  std::array<Area, 32> areas_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
  int64_t done_ = 0;  // Of the current row.
  int64_t total_ = 0;
  int64_t quota_ = 0;
};

}  // namespace volute::cpu
