// Cuts matrix products into jobs whose blocks fit the caches. Callers supply the blocks, so operands may be unfolded,
// converted or computed on the way.
#pragma once

#include <algorithm>

#include "loops/chain.hpp"
#include "simd/products.hpp"

namespace volute::cpu {

/// `groups` products of [m, k] by [k, n].
struct Sizes {
  int64_t groups;
  int64_t m;
  int64_t n;
  int64_t k;

  [[nodiscard]] double cycles() const { return static_cast<double>(groups * m) * static_cast<double>(n * k) / 24; }
};

/// Rows of f32 in memory.
struct Rows {
  float* data;
  int64_t stride;
};

/// A stride for rows of this many floats that spreads them over all cache sets: an odd number of lines.
constexpr int64_t spread(int64_t floats) { return (divide_up(floats, 16) | 1) * 16; }

/// A right-hand operand, packed as [groups, panels, k, width].
struct Panels {
  explicit Panels(const Sizes& sizes)
      : width(even_piece(sizes.n, products().panel, products().lanes)),
        count(divide_up(sizes.n, width)),
        n(sizes.n),
        size(sizes.k * width),
        total(sizes.groups * count) {}

  [[nodiscard]] int64_t floats() const { return total * size; }

  /// Calls fill(group, columns, rows) for each panel.
  template <class Fill>
  void pack(const Team& team, float* packed, const Fill& fill) const {
    team.split(total, [&](int /*part*/, Range panels) {
      for (int64_t i = panels.begin; i < panels.end; ++i)
        fill(i / count, piece(i % count, width, n), Rows{packed + i * size, width});
    });
  }

  int64_t width;
  int64_t count;  ///< In a group.
  int64_t n;
  int64_t size;
  int64_t total;
};

/// Products whose right-hand side is a weight, packed beforehand.
class RowProduct {
 public:
  RowProduct(const Sizes& sizes, int parts);

  [[nodiscard]] int64_t jobs() const {
    return divide_up(sizes_.m, rows_) * sizes_.groups * divide_up(sizes_.n, columns_);
  }

  /// left(group, rows, depth, spare) gives a block of the left operand, in `spare` or wherever it lies already.
  /// place(group, rows, columns) gives the result's own memory, or a null block; then emit(group, rows, columns, block)
  /// gets it. The bias is [groups, n].
  /// foresee(is_result, block, prefetcher) lists the memory behind some rows of either, with their groups side by side.
  template <class Left, class Place, class Emit, class Foresee>
  void run(Range range, const float* packed, const float* bias, const Left& left, const Place& place, const Emit& emit,
           const Foresee& foresee) const {
    const int64_t result_stride = std::min(columns_, round_up(sizes_.n, step_group));
    const Floats staged(rows_ * depth_);
    const Floats result(rows_ * result_stride);
    const int64_t across = divide_up(sizes_.n, columns_);
    const auto multiply = products().multiply;
    for (int64_t job = range.begin; job < range.end; ++job) {
      const Range columns = piece(job % across, columns_, sizes_.n);
      const int64_t group = job / across % sizes_.groups;
      const Range rows = piece(job / across / sizes_.groups, rows_, sizes_.m);
      Prefetcher prefetcher;
      foresee(true, Block{rows.begin, rows.size(), {group * sizes_.n + columns.begin, group * sizes_.n + columns.end}},
              prefetcher);
      if (job + 1 < range.end && columns.end == sizes_.n) {
        const Range next = piece((job + 1) / across / sizes_.groups, rows_, sizes_.m);
        foresee(false,
                Block{next.begin, next.size(), piece((group + 1) % sizes_.groups, sizes_.k, sizes_.groups * sizes_.k)},
                prefetcher);
      }
      prefetcher.spread_over(divide_up(rows.size(), 8) * divide_up(columns.size(), panels.width) *
                             (sizes_.k / (depth_ + 1) + 1));
      const Rows own = place(group, rows, columns);
      const Rows c = own.data != nullptr ? own : Rows{result.data(), columns.size()};
      for (int64_t k = 0; k == 0 || k < sizes_.k; k += depth_) {
        const Range depth{k, std::min(k + depth_, sizes_.k)};
        const Rows a = left(group, rows, depth, Rows{staged.data(), depth.size()});
        for (int64_t n = columns.begin; n < columns.end; n += panels.width) {
          const float* b = packed + (group * panels.count + n / panels.width) * panels.size + k * panels.width;
          // After a depth's last panel comes the next depth's first, and after the last depth the next job's.
          const bool wraps = n + panels.width >= columns.end && depth.end < sizes_.k;
          const int64_t skip = n + panels.width < columns.end ? panels.size
                               : wraps ? depth_ * panels.width - (n - columns.begin) / panels.width * panels.size
                                       : panels.size - k * panels.width;
          const int64_t coming =
              streams_weights_ ? std::clamp<int64_t>(packed + panels.floats() - b - skip, 0, depth_ * panels.width) : 0;
          multiply({a.data,
                    a.stride,
                    1,
                    b,
                    panels.width,
                    c.data + n - columns.begin,
                    c.stride,
                    rows.size(),
                    std::min(panels.width, columns.end - n),
                    depth.size(),
                    bias != nullptr && k == 0 ? bias + group * sizes_.n + n : nullptr,
                    k > 0,
                    &prefetcher,
                    {b + skip, static_cast<std::size_t>(coming)}});
        }
      }
      if (own.data == nullptr) emit(group, rows, columns, c);
    }
  }

  Panels panels;

 private:
  Sizes sizes_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  bool streams_weights_;  // Whether they are read so seldom that they come from afar.
};

/// A sum whose terms are split between threads, each of which has its own copy of the f32 result.
class Partials {
 public:
  Partials(const vl_tensor& result, int64_t splits);

  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The first copy is the result itself, if that is f32.
  [[nodiscard]] float* copy(const vl_launch& launch, int64_t split) const;
  void finish(const vl_launch& launch, const Team& team) const;

  int64_t splits;

 private:
  vl_tensor result_;
  int64_t count_;
  int64_t own_;  // How many copies need no workspace.
};

/// A rough cost of adding up one copy of a result.
double merging_cycles(const vl_tensor& result);

/// How many ways to split the terms of a result with this many elements.
int64_t splits_for(int64_t elements, int64_t terms, int parts);

/// Products that sum over many pixels, as a weight's gradient does. Both operands come as [k, ...].
class SummedProduct {
 public:
  SummedProduct(const Sizes& sizes, const vl_tensor& result, const Team& team);

  [[nodiscard]] int64_t jobs() const {
    return partials.splits * sizes_.groups * divide_up(sizes_.m, rows_) * divide_up(sizes_.n, columns_);
  }

  /// left and right are called as (group, terms, range of m or n, block), and fill the block.
  /// foresee is like RowProduct's, and its flag asks for the left operand.
  template <class Left, class Right, class Foresee>
  void run(Range range, const vl_launch& launch, const Left& left, const Right& right, const Foresee& foresee) const {
    const Floats left_memory(depth * spread(rows_));
    const Floats right_memory(depth * spread(columns_));
    const Rows a{left_memory.data(), spread(rows_)};
    const Rows b{right_memory.data(), spread(columns_)};
    const int64_t across = divide_up(sizes_.n, columns_);
    const int64_t down = divide_up(sizes_.m, rows_);
    const Products& kernels = products();
    for (int64_t job = range.begin; job < range.end; ++job) {
      const Range columns = piece(job % across, columns_, sizes_.n);
      const Range rows = piece(job / across % down, rows_, sizes_.m);
      const int64_t group = job / across / down % sizes_.groups;
      const int64_t split = job / across / down / sizes_.groups;
      const Range all = share(split, partials.splits, sizes_.k);
      const int64_t step = even_piece(all.size(), depth);
      const int64_t width = even_piece(columns.size(), kernels.panel, kernels.lanes);
      float* c = partials.copy(launch, split) + (group * sizes_.m + rows.begin) * sizes_.n + columns.begin;
      for (int64_t k = all.begin; k < all.end; k += step) {
        const Range terms{k, std::min(k + step, all.end)};
        left(group, terms, rows, a);
        right(group, terms, columns, b);
        Prefetcher prefetcher;
        const int64_t coming = std::min(step, all.end - terms.end);
        foresee(true, Block{terms.end, coming, {group * sizes_.m + rows.begin, group * sizes_.m + rows.end}},
                prefetcher);
        foresee(false, Block{terms.end, coming, {group * sizes_.n + columns.begin, group * sizes_.n + columns.end}},
                prefetcher);
        prefetcher.spread_over(divide_up(rows.size(), 8) * divide_up(columns.size(), width));
        for (int64_t n = 0; n < columns.size(); n += width) {
          kernels.multiply({a.data, 1, a.stride, b.data + n, b.stride, c + n, sizes_.n, rows.size(),
                            std::min(width, columns.size() - n), terms.size(), nullptr, k > all.begin, &prefetcher});
        }
      }
    }
  }

  Partials partials;

 private:
  static constexpr int64_t depth = 112;

  Sizes sizes_;
  int64_t rows_;
  int64_t columns_;
};

/// A tensor's elements as f32, with room to read a vector past the end. Null if there is no tensor.
class Widened {
 public:
  Widened(const std::optional<vl_tensor>& tensor, const vl_launch& launch);

  [[nodiscard]] const float* data() const { return data_; }

 private:
  Floats memory_;
  const float* data_ = nullptr;
};

}  // namespace volute::cpu
