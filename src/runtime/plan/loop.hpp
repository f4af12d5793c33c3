#pragma once

#include <volute/backend.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/plan/access.hpp"

namespace volute::runtime {

/// A value, and where a launch finds its first element.
struct Place {
  int slot = -1;
  int offset_input = -1;  ///< The trace's input whose offset it starts at, or -1 to start at 0.

  friend bool operator==(const Place&, const Place&) = default;
};

/// What a loop reads or writes. One with no slot stands for its own offsets, as VL_INDEX does.
struct Port : Place {
  Access access;

  friend bool operator==(const Port&, const Port&) = default;
};

/// A loop over more elements than this takes longer than a launch.
constexpr std::int64_t large_count = 65536;

/// A map or reduce that is being put together. Its VL_SCALAR instructions hold the index of a trace's input.
struct Loop {
  struct Output : Port {
    int instruction;
  };

  /// The index of an equal instruction, which is appended if there is none.
  int add(const vl_instruction& instruction);
  int load(const Port& port, vl_dtype dtype);
  /// Appends another loop's instructions, with its counter walked by `outer`, and returns that of its first output.
  /// Where it reads an output of this loop, it gets the instruction instead. If it would read other elements than the
  /// current one, or the walks cannot be composed, nothing changes.
  std::optional<int> splice(const Loop& other, const Access& outer);

  /// The shape of its tensors, unless they have none in common.
  [[nodiscard]] std::optional<Shape> shape() const;
  /// Whether a port moves as much memory as the loop has elements.
  [[nodiscard]] bool is_whole(const Port& port) const { return port.slot >= 0 && port.access.footprint() == count; }
  /// Whether a port goes through a value from its start, in the loop's own order.
  [[nodiscard]] bool is_linear(const Port& port) const {
    return port.offset_input < 0 && port.access == Access::linear(count);
  }
  [[nodiscard]] bool is_plain_copy() const;

  std::int64_t count = 0;
  std::optional<Access> rows = {};  ///< For a reduce, the row that each element is in.
  std::vector<vl_instruction> code = {};
  std::vector<Port> inputs = {};
  std::vector<Output> outputs = {};
};

}  // namespace volute::runtime
