#pragma once

#include <span>
#include <vector>

#include "runtime/trace.hpp"

namespace volute::runtime {

/// Which of a trace's values are needed, and by what.
class Graph {
 public:
  struct Reader {
    const Record* record;
    int operand;
  };

  Graph(const Trace& recorded, std::span<const Hold> held);

  [[nodiscard]] bool is_needed(int slot) const {
    return slot >= 0 && (holds[slot] != Hold::none || !readers[slot].empty());
  }
  [[nodiscard]] bool is_needed(const Record& record) const { return is_needed(record.slot) || is_needed(record.taps); }
  /// The index of a record's operand among the trace's inputs. A choice has only the operand that was chosen.
  [[nodiscard]] int input_index(const Record& record, int operand) const;
  [[nodiscard]] const Input& input(const Record& record, int operand) const {
    return trace.inputs[input_index(record, operand)];
  }
  [[nodiscard]] static int operand_count(const Record& record) {
    return record.kind == RecordKind::choice ? 1 : record.input_count;
  }
  /// Whether `source` is needed only to compute `slot`, so that keeping one of them is as good as keeping the other.
  [[nodiscard]] bool serves_only(int source, int slot) const;
  [[nodiscard]] int last_phase(int slot) const {
    return readers[slot].empty() ? 0 : readers[slot].front().record->phase;
  }

  const Trace& trace;
  const std::span<const Hold> holds;
  std::vector<std::vector<Reader>> readers;  ///< Of each slot: the needed records only, the latest first.

 private:
  void add_reader(int slot, const Record& record, int operand);

  /// For each slot, the first one that all of its uses flow through, or the number of slots if there is none.
  std::vector<int> post_dominator_;
  std::vector<int> chosen_;
};

}  // namespace volute::runtime
