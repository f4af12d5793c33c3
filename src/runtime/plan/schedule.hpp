// The launches of a plan, while they are being put together. The passes that work on it are declared at the end.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "runtime/plan/graph.hpp"
#include "runtime/plan/loop.hpp"
#include "runtime/task.hpp"

namespace volute::runtime {

struct Step {
  /// An op or a blank, with at most one loop after it. Without one, the step is a loop, or a batch of them.
  const Record* record = nullptr;
  std::array<std::optional<Loop>, 2> before = {};
  std::vector<Loop> loops = {};
  int overwrites = -1;  ///< The slot whose memory its result takes over.
  int phase = 0;
  int position = 0;         ///< Steps run in this order.
  bool open = false;        ///< Whether it is a loop that may be merged with other work.
  const char* reason = "";  ///< Why a loop's result is stored rather than computed where it is read.
};

/// A task, and where its launches find their slots and scalars.
struct BoundTask {
  Task task;
  std::vector<Place> places;
  std::vector<int> scalars;  ///< Inputs of the trace.
};

/// A map that is not computed, but kept as the records that would compute it.
struct Deferral {
  int slot;
  std::vector<int> records;
};

struct Schedule {
  Schedule(const Graph& source, DeviceState& target);

  /// Puts a step after all others, and returns its index.
  int add(Step step);
  /// Notes what a step reads and writes, after it has grown.
  void link(int index);
  /// Moves the loops of other steps into one, which runs at the position given.
  void absorb(int into, std::span<const int> others, int position);

  [[nodiscard]] std::vector<Place> reads(const Step& step) const;
  [[nodiscard]] static std::vector<int> writes(const Step& step);
  /// Whether a slot needs memory, as opposed to living in the registers of the step that makes it.
  [[nodiscard]] bool is_stored(int slot) const { return slot >= 0 && (escapes[slot] || !readers[slot].empty()); }
  /// Whether all that a loop reads is made by `step` or before it.
  [[nodiscard]] bool can_run_in(const Loop& loop, int step) const;
  /// The first position at which a step other than `except` reads what `step` writes.
  [[nodiscard]] int first_use(int step, int except = -1) const;
  /// The steps that have work, in the order that they run.
  [[nodiscard]] std::vector<int> order() const;

  /// With `final`, outputs that need no memory are left out. Until all readers are known, every one counts.
  [[nodiscard]] BoundTask bind(const Step& step, bool final) const;
  [[nodiscard]] bool accepted(const Step& step, bool final) const {
    return !bind(step, final).task.algorithms(device).empty();
  }

  const Graph& graph;
  const Trace& trace;
  DeviceState& device;
  std::vector<Step> steps;
  int clock = 0;  ///< The next position.
  std::vector<Deferral> deferrals;
  // By slot:
  std::vector<int> producer;              ///< A step, or -1.
  std::vector<std::vector<int>> readers;  ///< Steps that take it from memory.
  std::vector<bool> escapes;              ///< Whether its memory must outlast the flush.
};

/// Whether loops may be offered before and after a record.
inline bool takes_chains(const Trace& trace, const Record& record) {
  return record.kind == RecordKind::op && trace.ops[record.op].kind <= VL_POOL_GRAD;
}

/// Makes steps of all the needed records, with maps fused into their consumers and into each other.
void fuse(Schedule& schedule);
/// Moves loops into the ops whose results they read.
void attach_epilogues(Schedule& schedule);
/// Launches like maps over unrelated tensors together.
void batch_maps(Schedule& schedule);

}  // namespace volute::runtime
