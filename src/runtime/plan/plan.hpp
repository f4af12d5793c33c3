// How to run any trace that has the same records, shapes and holds. It owns no memory and holds no value.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/kernel.hpp"
#include "runtime/plan/placement.hpp"

namespace volute::runtime {

struct Plan {
  Plan(const Trace& trace, std::span<const Hold> holds, DeviceState& device);

  /// A place in one of the homes.
  struct Address {
    int home = -1;
    int offset_input = -1;
  };

  struct Launch {
    std::shared_ptr<const Kernel> kernel;
    int binding_count;
    int scalar_count;
    Address workspace;
    Address packed;
    int constant_weight;  ///< The input whose value keeps the packed copy, which then has no home; or -1.
    const char* reason;
  };

  std::vector<Launch> launches;
  /// The launches before a training step's backward pass. They go first, so that reading the loss waits only for them.
  std::size_t forward_launches = 0;
  std::vector<Address> bindings;  ///< Of all launches in turn, like the scalars.
  std::vector<int> scalars;       ///< Inputs of the trace.
  std::vector<Home> homes;
  std::vector<std::size_t> arena_offsets;  ///< By home.
  std::size_t arena_bytes = 0;
  std::vector<Deferral> deferrals;

  std::size_t weight = 0;  ///< In the cache.
  int most_algorithms = 0;
  bool untuned = false;

  std::atomic<int> runs = 0;
  std::atomic<bool> being_tuned = false;
  // Guarded by the stream's lock:
  std::array<std::shared_ptr<vl_sequence>, 2> sequences;  ///< Of the forward launches, if any, and of the rest.
  bool replayable = false;
  bool captured = false;
};

/// Whether a home is part of the arena.
bool is_in_arena(const Home& home);

}  // namespace volute::runtime
