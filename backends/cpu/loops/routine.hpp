// Runs straight-line programs over tiles that stay in the first-level cache, an action at a time.
#pragma once

#include <span>
#include <vector>

#include "loops/native.hpp"
#include "simd/steps.hpp"
#include "simd/tiles.hpp"
#include "threads.hpp"

namespace volute::cpu {

/// Every routine takes tiles of this many elements.
constexpr int64_t tile_size = 512;
/// The capacity of a plain reduction, which only loads, and mostly where the values lie.
constexpr int64_t plain_tile_size = 4096;
/// A tensor with no more than this is likely to be in cache.
constexpr int64_t cached_elements = 65536;
constexpr std::size_t most_ports = 64;

/// A set of ports.
using Ports = std::uint64_t;

/// A tensor that a routine reads or writes.
struct Port {
  vl_dtype dtype;
  bool repeats;          ///< Whether tile after tile may see the same elements.
  int64_t column;        ///< The stride along a tile's rows.
  bool streams = false;  ///< Whether it is too large to be found in cache.
};

struct Output {
  int instruction;
  int port;
};

struct Action {
  enum class Kind : std::uint8_t {
    compute,
    load,
    index,
    scalar,
    constant,
    store,
    prefetch,
    native,
    reserve  ///< Finds a register for a result of the next native action.
  };

  /// What a native loop reads or writes: a port, or else a value's register.
  struct Array {
    int port;
    int value;
    int bytes;  ///< Of an element; 0 if one serves the whole tile.
  };

  Kind kind;
  /// Whether the result is still good while the ports that it depends on stay where they are.
  bool lasts = false;
  /// Whether a dense tile of the port can stand for the value: as a load's, or as the last result.
  bool direct = false;
  int value = 0;
  int operands[3]{};
  int port = 0;
  int bytes = 0;  ///< Of a working element.
  int place = 0;  ///< The register's offset.
  Ports depends = 0;
  Step step = nullptr;
  Mover mover{};
  vl_scalar immediate{};
  std::shared_ptr<NativeLoop> loop = {};
  std::vector<Array> arrays = {};
};

struct Routine {
  std::vector<Action> actions;
  std::vector<int> value_of;  ///< By instruction.
  int value_count = 0;
  int register_bytes = 0;
  int64_t capacity = tile_size;  ///< The most elements in a tile.
  Ports repeating = 0;
  double cycles = 0;  ///< A rough cost for each element.
};

/// Loads name ports, and `code` has no reductions among what is needed. `kept` are read after each run. Native loops
/// are made only if `wide_rows`.
Routine compile(std::span<const vl_instruction> code, std::span<const Port> ports, std::span<const Output> outputs,
                std::span<const int> kept = {}, bool wide_rows = false);

/// One thread's registers for a routine.
class Machine {
 public:
  Machine(const Routine& routine, const vl_scalar* scalars);

  /// `views` has an entry for each port.
  void run(const View* views, Extent extent);
  /// The dense tile of a kept instruction.
  [[nodiscard]] const void* value(int instruction) const { return values_[routine_.value_of[instruction]]; }
  /// Says that what these ports hold has changed.
  void forget(Ports ports) { stale_ |= ports; }

 private:
  void run_native(const Action& action, const View* views, Extent extent) const;

  const Routine& routine_;
  const vl_scalar* scalars_;
  Scratch memory_;
  const void** values_;
  int64_t offsets_[most_ports];
  Extent held_{};  // What the lasting values cover.
  Ports stale_ = 0;
};

}  // namespace volute::cpu
