// Linear filters that differ from place to place along an axis, as resizing and adaptive pooling need.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <vector>

namespace volute {

/// Each output is a weighted sum of a run of cells. Neither end of a run comes before that of the last one, and a
/// filter that keeps the size is the identity.
struct Bands {
  struct Run {
    std::int64_t first;
    std::int64_t count;
    std::int64_t first_weight;
  };

  explicit Bands(std::int64_t outputs) {
    runs.reserve(outputs);
    weights.reserve(2 * outputs);
  }
  static Bands identity(std::int64_t size);

  /// Starts the next output at this cell.
  void begin(std::int64_t first) { runs.push_back({first, 0, std::ssize(weights)}); }
  /// Adds one more cell to it.
  void add(double weight) {
    weights.push_back(weight);
    ++runs.back().count;
  }

  /// The filter that takes a gradient back to an axis of this size.
  [[nodiscard]] Bands transposed(std::int64_t size) const;
  /// All runs of x in a row. The shorter ones repeat their last cell.
  [[nodiscard]] Tensor unfold(const Tensor& x, int axis) const;

  std::vector<Run> runs;
  std::vector<double> weights;
};

/// Filters each spatial axis of x [N, C, ...]. Unless x is floating, each run must be one cell with a weight of 1.
Tensor filter_axes(const char* op, const Tensor& x, std::vector<Bands> axes);

}  // namespace volute
