// A convolution pass as windows that slide over a source and fill a target. The forward pass is one sweep from x to y.
// The data gradient goes from dy to dx, in a sweep for each phase of the stride, so that it never multiplies by zero.
#pragma once

#include <array>
#include <vector>

#include "kernels.hpp"
#include "products/blocking.hpp"
#include "products/operands.hpp"

namespace volute::cpu {

using Point = std::array<int64_t, 3>;

struct Tap {
  Point offset;
  int64_t index;  ///< The row-major place in the filter.
};

/// Position p, below `count`, reads the source at p * step + offset and fills the target at first + p * spacing.
struct Sweep {
  Point source;
  Point target;
  Point count;
  Point step;
  Point first;
  Point spacing;
  Point low;              ///< The least offset.
  Point reach;            ///< From there to just past the greatest.
  std::vector<Tap> taps;  ///< In the order of their offsets.

  [[nodiscard]] int64_t positions() const { return backend::volume(count); }
  [[nodiscard]] int64_t source_pixel(int64_t sample, const Point& at) const {
    return ((sample * source[0] + at[0]) * source[1] + at[1]) * source[2] + at[2];
  }
  [[nodiscard]] int64_t target_pixel(int64_t sample, const Point& p) const {
    const auto at = [&](int axis) { return first[axis] + p[axis] * spacing[axis]; };
    return ((sample * target[0] + at(0)) * target[1] + at(1)) * target[2] + at(2);
  }
  /// Whether positions, source pixels and target pixels are one and the same.
  [[nodiscard]] bool is_pointwise() const {
    return taps.size() == 1 && taps[0].offset == Point{} && source == count && target == count &&
           step == Point{1, 1, 1};
  }

  /// Copies a box of the source, with zeros where it lies outside. `strides` are those of `to`. The box may
  /// take only every `gap`-th row and column.
  void stage(Cursor& cursor, int64_t sample, const Point& corner, const Point& size, Range channels, float* to,
             const Point& strides, int64_t gap = 1) const;
  void foresee(const Cursor& cursor, int64_t sample, const Point& corner, const Point& size, Range channels,
               Prefetcher& prefetcher) const;
};

/// Calls visit(sample, position, length, done) for each run along the last axis, in a range of a grid's points. The
/// range counts through the samples, and `done` of its points came before the run.
template <class Visit>
void for_each_run(const Point& grid, Range range, const Visit& visit) {
  Point at{range.begin / grid[2] / grid[1], range.begin / grid[2] % grid[1], range.begin % grid[2]};
  int64_t sample = at[0] / grid[0];
  at[0] %= grid[0];
  for (int64_t done = 0; done < range.size();) {
    const int64_t length = std::min(grid[2] - at[2], range.size() - done);
    visit(sample, at, length, done);
    done += length;
    at[2] = 0;
    if (++at[1] < grid[1]) continue;
    at[1] = 0;
    if (++at[0] < grid[0]) continue;
    at[0] = 0;
    ++sample;
  }
}

/// What all of our convolution kernels start from. For the weight gradient, the source is x and the target dy.
class ConvKernel : public backend::Kernel {
 protected:
  explicit ConvKernel(const vl_task& task);

  /// Where the weight between a group's first channels lies. Rows go over the source's channels.
  [[nodiscard]] View filter(void* base, int64_t group, int64_t tap) const;
  void set_packing(std::string_view form, int64_t floats, int64_t width);

  vl_op_kind kind_;
  vl_conv conv_;
  std::vector<Sweep> sweeps_;
  Link source_;
  Link target_;
  vl_tensor weight_;  // Or its gradient.
  std::optional<vl_tensor> bias_;
  int64_t source_width_;  // The channels of a group.
  int64_t target_width_;
  int64_t filter_size_;
  Team team_;
};

}  // namespace volute::cpu
