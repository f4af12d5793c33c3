// Turns a step into the task that a backend is given.
#include <algorithm>

#include "runtime/plan/schedule.hpp"

namespace volute::runtime {
namespace {

class Binder {
 public:
  Binder(const Schedule& schedule, bool final) : schedule_(schedule), trace_(schedule.trace), final_(final) {}

  BoundTask bind(const Step& step) && {
    if (step.record == nullptr) {
      for (const Loop& loop : step.loops) bound_.task.ops.push_back(bind_loop(loop));
      return std::move(bound_);
    }
    const Record& record = *step.record;
    bound_.task.ops.push_back(bind_op(step));
    for (int i = 0; i < 2; ++i) {
      if (step.before[i]) bound_.task.before[i] = bind_loop(*step.before[i], step.before[i]->outputs[0].slot);
    }
    if (!step.loops.empty()) bound_.task.after = bind_loop(step.loops[0], record.slot);
    bound_.task.constant_weight = record.constant_weight && !step.before[1];
    return std::move(bound_);
  }

 private:
  [[nodiscard]] bool is_kept(int slot) const { return !final_ || schedule_.is_stored(slot); }

  vl_tensor tensor(const Place& place, Layout layout, bool in_memory) {
    layout.offset = place.offset_input >= 0 ? trace_.inputs[place.offset_input].layout.offset : 0;
    if (in_memory) bound_.places.push_back(place);
    return describe(layout, place.slot >= 0 ? trace_.slots[place.slot].dtype : DType::i64,
                    in_memory ? static_cast<int>(bound_.places.size()) - 1 : VL_NO_SLOT);
  }

  Op bind_op(const Step& step) {
    const Record& record = *step.record;
    Op op{trace_.ops[record.op]};
    for (int i = 0; i < record.input_count - static_cast<int>(step.overwrites >= 0); ++i) {
      const Input& input = trace_.inputs_of(record)[i];
      op.inputs.push_back(tensor({input.slot, record.first_input + i}, input.layout, i >= 2 || !step.before[i]));
    }
    op.outputs.push_back(tensor({record.slot}, record.layout, step.loops.empty() || is_kept(record.slot)));
    if (schedule_.graph.is_needed(record.taps)) op.outputs.push_back(tensor({record.taps}, record.layout, true));
    return op;
  }

  // `passed` is the slot that a chain hands over without memory. Among the inputs it comes first.
  Op bind_loop(const Loop& loop, int passed = -1) {
    const Shape shape = *loop.shape();
    const auto layout = [&](const Access& access) {
      Layout result = row_major(shape);
      for (std::int64_t& stride : result.strides) stride = access.stride_at(stride);
      return result;
    };
    Op op;
    op.head.kind = loop.rows ? VL_REDUCE : VL_MAP;
    for (int axis = 0; loop.rows && axis < shape.size(); ++axis) {
      if (layout(*loop.rows).strides[axis] == 0) op.head.program.reduce_axes |= 1U << axis;
    }

    const auto is_passed = [&](const Port& port) { return passed >= 0 && port.slot == passed; };
    const std::int64_t first = (std::ranges::find_if(loop.inputs, is_passed) - loop.inputs.begin()) %
                               std::max<std::int64_t>(1, std::ssize(loop.inputs));
    const auto swapped = [&](std::int64_t i) { return i == 0 ? first : i == first ? 0 : i; };
    for (int i = 0; i < std::ssize(loop.inputs); ++i) {
      const Port& port = loop.inputs[swapped(i)];
      op.inputs.push_back(tensor(port, layout(port.access), port.slot >= 0 && !is_passed(port)));
    }
    for (const Loop::Output& output : loop.outputs) {
      if (!is_passed(output) && !is_kept(output.slot)) continue;
      op.outputs.push_back(tensor(output, layout(output.access), !is_passed(output)));
      op.results.push_back(output.instruction);
    }

    op.head.program.first_scalar = static_cast<std::int32_t>(bound_.scalars.size());
    op.code = loop.code;
    for (auto& [opcode, dtype, operands, immediate] : op.code) {
      if (opcode == VL_LOAD || opcode == VL_INDEX) immediate.i = swapped(immediate.i);
      if (opcode != VL_SCALAR) continue;
      bound_.scalars.push_back(static_cast<int>(immediate.i));
      immediate.i = std::ssize(bound_.scalars) - 1 - op.head.program.first_scalar;
    }
    return op;
  }

  const Schedule& schedule_;
  const Trace& trace_;
  bool final_;
  BoundTask bound_;
};

}  // namespace

BoundTask Schedule::bind(const Step& step, bool final) const { return Binder(*this, final).bind(step); }

}  // namespace volute::runtime
