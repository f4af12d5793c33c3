#include "runtime/plan/graph.hpp"

#include <algorithm>
#include <ranges>

namespace volute::runtime {

Graph::Graph(const Trace& recorded, std::span<const Hold> held)
    : trace(recorded),
      holds(held),
      readers(held.size()),
      post_dominator_(held.size(), static_cast<int>(held.size())),
      chosen_(held.size()) {
  for (const Record& record : std::views::reverse(trace.records)) {
    if (!is_needed(record)) continue;
    if (record.kind == RecordKind::choice)
      chosen_[record.slot] = is_needed(trace.inputs[record.first_input].slot) ? 1 : 2;
    for (int operand = 0; operand < operand_count(record); ++operand) {
      if (const int slot = input(record, operand).slot; slot >= 0) add_reader(slot, record, operand);
    }
  }
}

void Graph::add_reader(int slot, const Record& record, int operand) {
  const int none = static_cast<int>(holds.size());
  int known = readers[slot].empty() ? record.slot : post_dominator_[slot];
  int other = record.slot;
  // Both climb until they meet. Only a near meeting matters, and giving up keeps the work linear.
  for (int climbs = 0; known != other && climbs < 64; ++climbs) {
    int& lower = known < other ? known : other;
    lower = post_dominator_[lower];
  }
  post_dominator_[slot] = known == other && holds[slot] == Hold::none ? known : none;
  readers[slot].push_back({&record, operand});
}

int Graph::input_index(const Record& record, int operand) const {
  return record.first_input + chosen_[record.slot] + operand;
}

bool Graph::serves_only(int source, int slot) const {
  while (source < slot) source = post_dominator_[source];
  return source == slot;
}

}  // namespace volute::runtime
