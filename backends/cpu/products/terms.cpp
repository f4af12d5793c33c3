#include "products/terms.hpp"

#include <algorithm>

namespace volute::cpu {
namespace {

// The lanes that a group's channels take in the vector that starts at `first`.
Range lanes_of(int64_t group, int64_t width, int64_t first, int64_t lanes) {
  return {std::max<int64_t>(group * width - first, 0), std::min((group + 1) * width - first, lanes)};
}

// Each lane of `from` must meet each lane of `to`, and can meet only one in a term. Rotations do it in the fewest.
void connect(std::vector<Term>& terms, std::size_t first, const Term& empty, Range from, Range to) {
  const int64_t rotations = std::max(from.size(), to.size());
  terms.resize(std::max<std::size_t>(terms.size(), first + rotations), empty);
  for (int64_t s = from.begin; s < from.end; ++s) {
    for (int64_t t = to.begin; t < to.end; ++t) {
      Term& term = terms[first + ((t - to.begin) - (s - from.begin) + rotations) % rotations];
      term.source_lane[t] = static_cast<std::int32_t>(s);
      term.target_lane[s] = static_cast<std::int32_t>(t);
    }
  }
}

}  // namespace

std::vector<Term> terms_for(int64_t groups, int64_t source_width, int64_t target_width, int64_t lanes) {
  std::vector<Term> terms;
  Term empty{};
  empty.source_lane.fill(-1);
  empty.target_lane.fill(-1);
  for (empty.target = 0; empty.target < groups * target_width; empty.target += lanes) {
    const Range span{empty.target / target_width, std::min(divide_up(empty.target + lanes, target_width), groups)};
    for (empty.source = span.begin * source_width / lanes * lanes; empty.source < span.end * source_width;
         empty.source += lanes) {
      const std::size_t first = terms.size();
      for (int64_t group = span.begin; group < span.end; ++group) {
        const Range from = lanes_of(group, source_width, empty.source, lanes);
        if (from.size() > 0) connect(terms, first, empty, from, lanes_of(group, target_width, empty.target, lanes));
      }
    }
  }
  for (Term& term : terms) {
    for (int64_t lane = 0; lane < std::min(lanes, groups * target_width - term.target); ++lane) {
      term.shuffles |= term.source_lane[lane] != lane;
    }
  }
  return terms;
}

}  // namespace volute::cpu
