// The passes that merge whole steps, once it is known which values must be stored.
#include <algorithm>
#include <unordered_map>

#include "runtime/plan/schedule.hpp"

namespace volute::runtime {
namespace {

// Whether a loop could take an op's result from registers: it reads all of it, in order, and nothing else of the op's.
bool follows(const Loop& loop, const Record& record) {
  return record.layout.shape.numel() == loop.count && std::ranges::all_of(loop.inputs, [&](const Port& port) {
           return port.slot == record.slot ? loop.is_linear(port) : port.slot < 0 || port.slot != record.taps;
         });
}

bool attach(Schedule& schedule, int op_index, int loop_index) {
  const Step& op = schedule.steps[op_index];
  const Step& after = schedule.steps[loop_index];
  if (op.record == nullptr || !takes_chains(schedule.trace, *op.record) || !op.loops.empty() ||
      op.phase != after.phase || !follows(after.loops[0], *op.record)) {
    return false;
  }
  const bool moves_up = schedule.can_run_in(after.loops[0], op_index);
  if (!moves_up && schedule.first_use(op_index, loop_index) <= after.position) return false;

  Step chain = op;
  chain.loops = after.loops;
  std::vector<int>& readers = schedule.readers[op.record->slot];
  std::erase(readers, loop_index);
  const Task task = schedule.bind(chain, true).task;
  if (backend::pass_count(task.after->native()) > 1 || task.algorithms(schedule.device).empty()) {
    readers.push_back(loop_index);
    return false;
  }
  schedule.absorb(op_index, {&loop_index, 1}, moves_up ? op.position : after.position);
  return true;
}

// Equal for maps that may share a batch.
std::optional<std::uint64_t> batch_key(const Schedule& schedule, const Step& step) {
  if (!step.open || step.loops[0].rows || step.loops[0].shape()->size() != 1) return std::nullopt;
  Task task = schedule.bind(step, true).task;
  for (auto* tensors : {&task.ops[0].inputs, &task.ops[0].outputs}) {
    for (vl_tensor& tensor : *tensors) {
      if (tensor.strides[0] != 0 && tensor.strides[0] != 1) return std::nullopt;
      tensor.shape[0] = 0;
    }
  }
  return Hash().add(task.fingerprint(), step.phase).value();
}

// Moving a map must not keep activations alive for longer, so only these two kinds of map move.

// A small one, one over weights, or one whose results are kept anyway.
bool may_run_early(const Schedule& schedule, const Loop& loop) {
  return loop.count <= large_count ||
         std::ranges::all_of(
             loop.inputs,
             [&](const Port& port) { return !loop.is_whole(port) || schedule.trace.slots[port.slot].stable; }) ||
         std::ranges::all_of(loop.outputs, [&](const Port& port) {
           return schedule.escapes[port.slot] || !schedule.is_stored(port.slot);
         });
}

// One that ends its phase's work on a value, as the conversion of a weight's gradient does.
bool may_run_late(const Schedule& schedule, const Step& step) {
  return std::ranges::all_of(step.loops[0].outputs, [&](const Port& port) {
    return std::ranges::all_of(schedule.readers[port.slot],
                               [&](int reader) { return schedule.steps[reader].phase > step.phase; });
  });
}

// Halves a batch until the backend takes the parts.
void add_batch(Schedule& schedule, std::span<const int> members) {
  if (members.size() < 2) return;
  Step batch;
  for (const int member : members) batch.loops.push_back(schedule.steps[member].loops[0]);
  if (!schedule.accepted(batch, true)) {
    add_batch(schedule, members.first(members.size() / 2));
    return add_batch(schedule, members.subspan(members.size() / 2));
  }
  schedule.absorb(members[0], members.subspan(1), schedule.steps[members[0]].position);
}

}  // namespace

void attach_epilogues(Schedule& schedule) {
  for (const int index : schedule.order()) {
    if (!schedule.steps[index].open) continue;
    std::vector<int> makers;
    for (const Place& place : schedule.reads(schedule.steps[index])) {
      if (schedule.producer[place.slot] >= 0) makers.push_back(schedule.producer[place.slot]);
    }
    std::ranges::sort(makers, std::greater(), [&](int maker) { return schedule.steps[maker].position; });
    for (const int maker : makers) {
      if (attach(schedule, maker, index)) break;
    }
  }
}

void batch_maps(Schedule& schedule) {
  struct Batch {
    std::vector<int> members;
    bool may_run_late = true;
  };
  std::vector<Batch> batches;
  std::unordered_map<std::uint64_t, std::size_t> latest;
  for (const int index : schedule.order()) {
    Step& step = schedule.steps[index];
    const std::optional<std::uint64_t> key = batch_key(schedule, step);
    if (!key) continue;
    std::size_t& number = latest.try_emplace(*key, batches.size()).first->second;
    if (number < batches.size()) {
      const int first = batches[number].members[0];
      const auto reads_first = [&](const Port& port) {
        return port.slot >= 0 && schedule.producer[port.slot] == first;
      };
      if (may_run_early(schedule, step.loops[0]) && schedule.can_run_in(step.loops[0], first) &&
          std::ranges::none_of(step.loops[0].inputs, reads_first)) {
        step.position = schedule.steps[first].position;
      } else if (batches[number].may_run_late) {
        for (const int member : batches[number].members) schedule.steps[member].position = step.position;
      } else {
        number = batches.size();
      }
    }
    if (number == batches.size()) batches.emplace_back();
    batches[number].members.push_back(index);
    batches[number].may_run_late &= may_run_late(schedule, step);
  }
  for (const Batch& batch : batches) add_batch(schedule, batch.members);
}

}  // namespace volute::runtime
