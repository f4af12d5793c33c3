// Counts through the tiles of a loop.
#pragma once

#include <cstdlib>
#include <optional>
#include <vector>

#include "loops/program.hpp"

namespace volute::cpu {

/// Loops over axes, the outermost first. Each goes in steps of some number of elements.
class Nest {
 public:
  /// An axis of -1 stands for one of size 1.
  void add(const Program& program, int axis, int64_t step = 1) {
    const int64_t size = axis < 0 ? 1 : program.tensors[0].shape[axis];
    Level& level = levels_.emplace_back(Level{size, step, divide_up(size, step), {}});
    for (const vl_tensor& tensor : program.tensors) level.jumps.push_back(axis < 0 ? 0 : tensor.strides[axis] * step);
    count_ *= level.count;
  }

  /// Makes the last loop so far the one over a tile's rows. Otherwise that is the last but one of all.
  void mark_rows() { row_level_ = static_cast<int>(levels_.size()) - 1; }

  [[nodiscard]] int64_t count() const { return count_; }

  /// Calls visit(extent) for each position in the range, with the views' offsets moved there. The extent is that of the
  /// steps over rows and columns, which are shorter at the ends of their axes.
  template <class Visit>
  void walk(Range range, Views& views, const Visit& visit) const {
    std::array<int64_t, VL_MAX_RANK + 2> at{};
    const auto last = static_cast<int>(levels_.size()) - 1;
    const auto move = [&](int level, int64_t steps) {
      at[level] += steps;
      const std::vector<int64_t>& jumps = levels_[level].jumps;
      for (std::size_t port = 0; port < jumps.size(); ++port) views[port].offset += steps * jumps[port];
    };
    const auto length = [&](int level) {
      return level < 0 ? 1 : piece(at[level], levels_[level].step, levels_[level].size).size();
    };
    for (int64_t level = last, rest = range.begin; rest > 0; rest /= levels_[level--].count) {
      move(static_cast<int>(level), rest % levels_[level].count);
    }
    for (int64_t i = range.begin; i < range.end; ++i) {
      if (i > range.begin) {
        int level = last;
        for (; at[level] + 1 == levels_[level].count; --level) {
          if (at[level] != 0) move(level, -at[level]);
        }
        move(level, 1);
      }
      visit(Extent{length(row_level_.value_or(last - 1)), length(last)});
    }
    for (int level = 0; level <= last; ++level) {
      if (at[level] != 0) move(level, -at[level]);
    }
  }

 private:
  struct Level {
    int64_t size;
    int64_t step;
    int64_t count;
    std::vector<int64_t> jumps;  // By port.
  };

  std::vector<Level> levels_;
  int64_t count_ = 1;
  std::optional<int> row_level_;
};

/// The columns of a tile, for rows of this length.
constexpr int64_t tile_columns(int64_t length, int64_t capacity) {
  return length <= capacity ? length : even_piece(length, capacity, step_group);
}

/// The axis along which a tensor is contiguous, if it lies across the rows of tiles. Otherwise -1.
inline int crossing_axis(const Program& program, int column_axis) {
  for (const vl_tensor& tensor : program.tensors) {
    if (tensor.slot == VL_NO_SLOT || column_axis < 0 || std::abs(tensor.strides[column_axis]) <= 1) continue;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (tensor.strides[axis] == 1 && tensor.shape[axis] >= 2) return axis;
    }
  }
  return -1;
}

/// The most columns that leave room for enough rows of such an axis to read it in squares.
constexpr int64_t crossed_columns(int64_t crossing_size) {
  return tile_size / std::min(round_up(crossing_size, 4), step_group) / step_group * step_group;
}

/// The rows of a tile. Where it can, the tile is whole groups of elements, so that steps work in place.
constexpr int64_t tile_rows(int64_t columns, int64_t capacity) {
  const int64_t most = std::min(capacity / columns, tile_size);
  for (int64_t rows = most; rows > most / 2; --rows) {
    if (rows * columns % step_group == 0) return rows;
  }
  return most;
}

}  // namespace volute::cpu
