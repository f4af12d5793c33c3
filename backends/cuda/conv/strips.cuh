// How the depthwise kernels divide their work.
//
// A thread owns a few channels of a strip of columns, and goes down a band of rows, which may cross from one image into
// the next. Each step takes in one cell's source rows and completes one cell. All that a filter reuses stays in
// registers, so threads share nothing and never wait for each other.
#pragma once

#include "conv/geometry.cuh"

namespace volute::cuda::conv {

/// The columns of a row that lie inside the image: from `begin` up to `end`.
struct Columns {
  int begin;
  int end;

  static constexpr Columns inside(int first, int count, int pitch, int width) {
    return {smaller(divide_up(larger(-first, 0), pitch), count),
            smaller(divide_up(larger(width - first, 0), pitch), count)};
  }
};

struct Strips {
  Filter filter;
  int vector;            ///< A thread's channels.
  int lanes;             ///< A block's threads along the channels.
  int workers;           ///< A block's strips.
  int cells;             ///< The width of a strip.
  int slides;            ///< Whether rows are reused from step to step. Otherwise each step reads all of its rows.
  int piece;             ///< How many taps of a filter row are taken at once.
  int together;          ///< How many outer taps are taken at once: all, or one.
  Columns sure_sources;  ///< These are inside the image in every strip, and need no test.
  Columns sure_targets;

  /// The inner taps, which are unrolled.
  [[nodiscard]] constexpr Axis down() const { return slides != 0 ? filter.axes[1] : Axis{}; }
  [[nodiscard]] constexpr Axis across() const {
    Axis axis = filter.axes[2];
    axis.taps = piece;
    return axis;
  }
  [[nodiscard]] constexpr int inner() const { return down().taps * piece; }

  /// The outer taps, each of which reads other rows or columns.
  [[nodiscard]] constexpr int pieces() const { return divide_up(filter.axes[2].taps, piece); }
  [[nodiscard]] constexpr int outer_rows() const { return slides != 0 ? 1 : filter.axes[1].taps; }
  [[nodiscard]] constexpr int outer() const { return filter.axes[0].taps * outer_rows() * pieces(); }

  /// How many cells a step's rows contribute to.
  [[nodiscard]] constexpr int open() const { return divide_up(down().span(1), down().sources()); }
  [[nodiscard]] constexpr int span() const { return across().span(cells); }
  [[nodiscard]] constexpr int targets() const { return cells * across().targets(); }

  [[nodiscard]] constexpr int threads() const { return lanes * workers; }
  [[nodiscard]] constexpr int slab() const { return lanes * vector; }
  [[nodiscard]] constexpr int slabs() const { return divide_up(filter.groups, slab()); }
  /// How many blocks share their strips. The weight gradient gives each outer tap its own.
  [[nodiscard]] constexpr int columns() const { return slabs() * (filter.gradient != 0 ? outer() : 1); }

  [[nodiscard]] constexpr int strips(const Geometry& geometry) const {
    return across().runs(geometry.target.sizes[2], cells);
  }
  /// The cells of all images and phases, one below the other.
  [[nodiscard]] constexpr int height(const Geometry& geometry) const {
    return geometry.batch * geometry.target.sizes[0] * down().runs(geometry.target.sizes[1], 1);
  }

  [[nodiscard]] constexpr int shared_bytes() const {
    if (filter.gradient != 0) return threads() * vector * inner() * 4;
    return outer() * inner() * (slab() + vector) * filter.element_bytes;
  }
};

}  // namespace volute::cuda::conv
