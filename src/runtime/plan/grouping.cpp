#include "runtime/plan/grouping.hpp"

#include <algorithm>
#include <limits>

namespace volute::runtime {
namespace {

constexpr std::size_t most_instructions = 256;
constexpr std::size_t most_ports = 32;

// Going over a row again pays only if the row is contiguous, and is short or one of many.
bool suits_several_passes(const Loop& loop) {
  const auto digits = loop.rows->digits();
  const bool contiguous = digits[0].stride == 0 && digits.size() <= 2 && (digits.size() == 1 || digits[1].stride != 0);
  return contiguous && (digits[0].size <= 32768 || loop.rows->footprint() >= 128);
}

// The group with the loop in it, either for each element or, if the loop is as long as the group has rows, for each
// row.
std::optional<Loop> joined(Loop group, const Loop& loop) {
  const bool per_row = !loop.rows && group.rows && loop.count == group.rows->footprint();
  if (!per_row && loop.count != group.count) return std::nullopt;
  if (loop.rows && group.rows && loop.rows != group.rows) return std::nullopt;
  const int rank = group.shape()->size();
  const std::optional<int> result = group.splice(loop, per_row ? *group.rows : Access::linear(group.count));
  if (!result) return std::nullopt;
  if (loop.rows) group.rows = loop.rows;
  group.outputs.push_back({{{loop.outputs[0].slot}, per_row ? *group.rows : loop.outputs[0].access}, *result});
  const bool fits = group.code.size() <= most_instructions && group.inputs.size() + group.outputs.size() <= most_ports;
  const std::optional<Shape> shape = fits ? group.shape() : std::nullopt;
  // Saving a small kernel is not worth cutting a large one's rows short.
  if (!shape || (per_row && shape->size() > rank && group.count > large_count)) return std::nullopt;
  return group;
}

bool join(Schedule& schedule, int index, const Loop& loop) {
  // The loop moves up to the group, or else a group that nothing has read yet moves down to the loop.
  const bool moves_up = schedule.can_run_in(loop, index);
  if (!moves_up && schedule.first_use(index) != std::numeric_limits<int>::max()) return false;
  Step& step = schedule.steps[index];
  std::optional<Loop> group = joined(step.loops[0], loop);
  if (!group) return false;
  if (group->rows) {
    const Task task = schedule.bind({.loops = {*group}}, false).task;
    if (backend::pass_count(task.ops[0].native()) > 1 && !suits_several_passes(*group)) return false;
    if (task.algorithms(schedule.device).empty()) return false;
  }
  step.loops[0] = std::move(*group);
  if (!moves_up) step.position = schedule.clock++;
  schedule.link(index);
  return true;
}

// Open steps that are worth joining, the best first.
std::vector<int> candidates(const Schedule& schedule, const Loop& loop, int phase) {
  std::vector<int> found;
  const auto consider = [&](int index) {
    const bool open = index >= 0 && schedule.steps[index].open && schedule.steps[index].phase == phase;
    if (open && !std::ranges::contains(found, index)) found.push_back(index);
  };
  for (const Port& port : loop.inputs) {
    if (port.slot >= 0) consider(schedule.producer[port.slot]);
  }
  std::ranges::sort(found, std::greater(), [&](int index) { return schedule.steps[index].position; });
  for (const Port& port : loop.inputs) {
    // Sharing one lasting number, such as a loss scale, does not make two loops related.
    if (!loop.is_whole(port) || (loop.count == 1 && schedule.escapes[port.slot])) continue;
    const std::vector<int>& readers = schedule.readers[port.slot];
    for (std::size_t back = 1; back <= std::min<std::size_t>(readers.size(), 4); ++back) {
      const Step& sibling = schedule.steps[readers[readers.size() - back]];
      if (sibling.open && std::ranges::contains(sibling.loops[0].inputs, port))
        consider(readers[readers.size() - back]);
    }
  }
  return found;
}

}  // namespace

void schedule_loop(Schedule& schedule, const Loop& loop, int phase, const char* reason) {
  // A copy stays alone, as it is dropped if its source turns out to be dead.
  const bool open = !loop.is_plain_copy();
  for (const int index : open ? candidates(schedule, loop, phase) : std::vector<int>()) {
    if (join(schedule, index, loop)) return;
  }
  schedule.add({.loops = {loop}, .phase = phase, .open = open, .reason = reason});
}

}  // namespace volute::runtime
