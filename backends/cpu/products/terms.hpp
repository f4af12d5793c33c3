// Lays narrow groups over vector lanes. A vector of target channels is a sum of terms; each filters one vector of
// source channels lane by lane, and then shuffles the lanes into place. Depthwise needs one term, and groups of n need
// n.
#pragma once

#include <array>
#include <vector>

#include "threads.hpp"

namespace volute::cpu {

struct Term {
  using Lanes = std::array<std::int32_t, 16>;

  int64_t source;  ///< The vector's first channel.
  int64_t target;
  Lanes source_lane;  ///< For each lane of the target, or -1.
  Lanes target_lane;  ///< The other way round.
  bool shuffles;
};

/// In the order of their targets. The widths are a group's.
std::vector<Term> terms_for(int64_t groups, int64_t source_width, int64_t target_width, int64_t lanes);

}  // namespace volute::cpu
