// Cuts a sweep into jobs whose source, with its padding, fits a cache.
#pragma once

#include "products/sweep.hpp"

namespace volute::cpu {

/// Boxes of positions, times chunks of the target's channels. Rows are whole strips, so the last may overhang.
struct Cut {
  Point box;
  int64_t chunk;
  int64_t strip;
};

/// A sweep with no taps that covers all phases of a stride.
Sweep union_of(const std::vector<Sweep>& phases);

/// The part of the source that a box reads.
Point staged_size(const Sweep& sweep, const Point& box);
/// The part of the target that it fills, with any overhang.
Point filled_size(const Sweep& sweep, const Point& box);
/// How many boxes lie along each axis.
Point grid_of(const Sweep& sweep, const Point& box);

/// `source_ratio` is the source's channels over the target's.
Cut cut_of(const Sweep& sweep, int64_t batch, int64_t channels, double source_ratio, int parts, double most_floats);

}  // namespace volute::cpu
