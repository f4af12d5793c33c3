// From a task to the tilings that are worth trying. A rough model of the GPU ranks them, and timing settles the rest.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "conv/geometry.cuh"
#include "kernel.hpp"

namespace volute::cuda::conv {

/// What the loop on one of a convolution's images asks of a thread.
struct LoopCost {
  int bytes = 0;         ///< Read for each element.
  int registers = 0;     ///< Held for each channel.
  int instructions = 0;  ///< For each element.
};

struct Problem {
  Filter filter;
  Geometry geometry;
  LoopCost source_loop;
  LoopCost target_loop;
  Properties gpu;

  /// Nothing if the sizes are too large for the kernels' 32-bit pixel arithmetic.
  static std::optional<Problem> of(const vl_task& task, const Properties& gpu);

  [[nodiscard]] bool depthwise() const { return filter.source_width == 1 && filter.target_width == 1; }
  /// The bytes that pass through global memory for each element of either image.
  [[nodiscard]] int source_bytes() const { return std::max(source_loop.bytes, filter.element_bytes); }
  [[nodiscard]] int target_bytes() const {
    return filter.gradient != 0 ? std::max(target_loop.bytes, filter.element_bytes)
                                : target_loop.bytes + filter.element_bytes;
  }
  /// The cycles that it takes to move both images once.
  [[nodiscard]] double memory_cycles() const;
};

/// Bytes that one multiprocessor moves in a cycle while all are busy, and the cycles that a load then takes.
constexpr double memory_rate = 12;
constexpr double cache_rate = 24;
constexpr double memory_latency = 1200;

/// The time of work that is limited by several things at once. They overlap well, but not perfectly.
template <class... Cycles>
double overlapped(Cycles... cycles) {
  return std::cbrt(((cycles * cycles * cycles) + ...));
}

/// One tiling, ready to be compiled and launched.
struct Plan {
  std::string name;
  std::string family;  ///< The kernel's file, without "_gradient.cu" or ".cu".
  std::string layout;  ///< The header that defines the tiling's type, and that type.
  std::string type;
  std::vector<int> tiling;  ///< The ints that it consists of.
  int threads = 0;
  int lanes = 0;  ///< The channels that a thread writes at once.
  int shared_bytes = 0;
  int columns = 0;       ///< The grid is so many blocks wide.
  int partials = 1;      ///< How many rows of partial sums each row of the grid writes.
  int packed_words = 0;  ///< The size of the rearranged weights, if the kernel wants them.
  /// Completes the geometry and returns the grid's rows, given how many blocks a multiprocessor holds.
  std::function<int(Geometry&, int resident)> spread;
};

template <class Tiling>
std::vector<int> ints_of(const Tiling& tiling) {
  const auto ints = std::bit_cast<std::array<int, sizeof(Tiling) / sizeof(int)>>(tiling);
  return {ints.begin(), ints.end()};
}

/// Keeps the tiling that is expected to be fastest of each kind, so that those on offer really differ.
template <class Tiling>
class Shortlist {
 public:
  void consider(const Tiling& tiling, int kind, double cycles) {
    const auto rival = std::ranges::find(entries_, kind, &Entry::kind);
    if (rival == entries_.end()) {
      entries_.push_back({tiling, kind, cycles});
    } else if (cycles < rival->cycles) {
      *rival = {tiling, kind, cycles};
    }
  }

  /// The best few, best first.
  template <class Make>
  std::vector<Plan> plans(const Make& make) {
    constexpr std::size_t offered = 4;
    constexpr double hopeless = 1.5;
    std::ranges::stable_sort(entries_, {}, &Entry::cycles);
    std::vector<Plan> best;
    for (const Entry& entry : entries_) {
      if (best.size() < offered && entry.cycles <= hopeless * entries_[0].cycles) best.push_back(make(entry.tiling));
    }
    return best;
  }

 private:
  struct Entry {
    Tiling tiling;
    int kind;
    double cycles;
  };
  std::vector<Entry> entries_;
};

/// For one filter on each channel.
std::vector<Plan> depthwise_plans(const Problem& problem);
/// For any groups, on tensor cores.
std::vector<Plan> grouped_plans(const Problem& problem);

}  // namespace volute::cuda::conv
