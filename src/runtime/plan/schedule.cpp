#include "runtime/plan/schedule.hpp"

#include <algorithm>
#include <limits>

namespace volute::runtime {

Schedule::Schedule(const Graph& source, DeviceState& target)
    : graph(source),
      trace(source.trace),
      device(target),
      producer(trace.slots.size(), -1),
      readers(trace.slots.size()) {
  for (const Hold hold : graph.holds) escapes.push_back(hold != Hold::none);
}

int Schedule::add(Step step) {
  step.position = clock++;
  steps.push_back(std::move(step));
  const int index = static_cast<int>(steps.size()) - 1;
  link(index);
  return index;
}

void Schedule::link(int index) {
  for (const int slot : writes(steps[index])) producer[slot] = index;
  for (const Place& place : reads(steps[index])) {
    std::vector<int>& list = readers[place.slot];
    if (std::find(list.rbegin(), list.rend(), index) == list.rend()) list.push_back(index);
  }
}

void Schedule::absorb(int into, std::span<const int> others, int position) {
  for (const int other : others) {
    for (const Place& place : reads(steps[other])) std::erase(readers[place.slot], other);
    steps[into].loops.push_back(std::move(steps[other].loops[0]));
    steps[other] = {};
  }
  steps[into].position = position;
  link(into);
}

std::vector<Place> Schedule::reads(const Step& step) const {
  std::vector<Place> places;
  const auto add_inputs = [&](const Loop& loop) {
    for (const Port& port : loop.inputs) {
      if (port.slot >= 0 && (step.record == nullptr || port.slot != step.record->slot)) places.push_back(port);
    }
  };
  for (int i = 0; step.record != nullptr && i < step.record->input_count; ++i) {
    if (i < 2 && step.before[i]) {
      add_inputs(*step.before[i]);
    } else {
      places.push_back({graph.input(*step.record, i).slot, graph.input_index(*step.record, i)});
    }
  }
  for (const Loop& loop : step.loops) add_inputs(loop);
  if (step.record == nullptr && step.overwrites >= 0) places.push_back({step.overwrites});
  return places;
}

std::vector<int> Schedule::writes(const Step& step) {
  std::vector<int> slots;
  if (step.record != nullptr) slots.push_back(step.record->slot);
  if (step.record != nullptr && step.record->taps >= 0) slots.push_back(step.record->taps);
  for (const Loop& loop : step.loops) {
    for (const Loop::Output& output : loop.outputs) slots.push_back(output.slot);
  }
  return slots;
}

bool Schedule::can_run_in(const Loop& loop, int step) const {
  return std::ranges::all_of(loop.inputs, [&](const Port& port) {
    const int maker = port.slot >= 0 ? producer[port.slot] : -1;
    return maker < 0 || maker == step || steps[maker].position < steps[step].position;
  });
}

int Schedule::first_use(int step, int except) const {
  int first = std::numeric_limits<int>::max();
  for (const int slot : writes(steps[step])) {
    for (const int reader : readers[slot]) {
      if (reader != except) first = std::min(first, steps[reader].position);
    }
  }
  return first;
}

std::vector<int> Schedule::order() const {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(steps); ++i) {
    if (std::ranges::any_of(writes(steps[i]), [&](int slot) { return is_stored(slot); })) indices.push_back(i);
  }
  std::ranges::stable_sort(indices, {}, [&](int i) { return steps[i].position; });
  return indices;
}

}  // namespace volute::runtime
