#include "loops/routine.hpp"

#include <volute/backend/task.hpp>

#include <algorithm>
#include <bit>

#include "simd/prefetcher.hpp"

namespace volute::cpu {

class Compiler {
 public:
  Compiler(Routine& routine, std::span<const vl_instruction> code, std::span<const Port> ports)
      : routine_(routine), actions_(routine.actions_), code_(code), ports_(ports) {
    routine.value_of_.assign(code.size(), -1);
  }

  void compile(std::span<const Output> outputs, std::span<const int> kept) {
    std::vector<bool> needed(code_.size());
    for (const Output& output : outputs) needed[output.instruction] = true;
    for (const int instruction : kept) needed[instruction] = true;
    for (int i = static_cast<int>(code_.size()) - 1; i >= 0; --i) {
      for (const int operand : backend::operands(code_[i])) needed[operand] = needed[operand] || needed[i];
    }
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (needed[i]) routine_.value_of_[i] = translate(code_[i]);
    }
    routine_.value_count_ = static_cast<int>(actions_.size());
    for (const Output& output : outputs) add_store(output, outputs.size() > 1);
    assign_registers(kept);
    add_prefetches();
  }

 private:
  using Action = Routine::Action;
  using Kind = Action::Kind;

  int add(Action action, vl_dtype dtype, double cycles = 0.07) {
    action.value = static_cast<int>(actions_.size());
    action.bytes = static_cast<int>(backend::size_of(working_dtype(dtype)));
    action.lasts = (action.depends & ~routine_.repeating_) == 0;
    if (!action.lasts) routine_.cycles_ += cycles;
    actions_.push_back(action);
    return action.value;
  }

  int add_step(Step step, std::span<const int> operands, vl_dtype dtype, double cycles = 0.07) {
    Action action{.kind = Kind::compute, .step = step};
    for (std::size_t i = 0; i < 3; ++i) {
      action.operands[i] = operands[std::min(i, operands.size() - 1)];
      action.depends |= actions_[action.operands[i]].depends;
    }
    return add(action, dtype, cycles);
  }

  int narrowed(int value, vl_dtype dtype) {
    const Step step = narrowing_for(dtype);
    return step != nullptr ? add_step(step, {&value, 1}, dtype) : value;
  }

  Action on_port(Kind kind, int port) {
    routine_.used_ |= Ports{1} << port;
    routine_.repeating_ |= Ports{ports_[port].repeats} << port;
    const vl_dtype dtype = ports_[port].dtype;
    return {.kind = kind,
            .direct = dtype == working_dtype(dtype),
            .port = port,
            .depends = Ports{1} << port,
            .mover = mover_for(dtype)};
  }

  int translate(const vl_instruction& instruction) {
    const vl_opcode opcode = instruction.opcode;
    const vl_dtype dtype = instruction.dtype;
    if (opcode == VL_LOAD || opcode == VL_INDEX) {
      const auto port = static_cast<int>(instruction.immediate.i);
      const int value = add(on_port(opcode == VL_LOAD ? Kind::load : Kind::index, port), dtype, 0.25);
      return opcode == VL_LOAD && ports_[port].dtype == dtype ? value : narrowed(value, dtype);
    }
    if (opcode == VL_SCALAR || opcode == VL_CONSTANT) {
      const Kind kind = opcode == VL_SCALAR ? Kind::scalar : Kind::constant;
      return narrowed(add({.kind = kind, .step = filling_for(dtype), .immediate = instruction.immediate}, dtype),
                      dtype);
    }
    std::vector<int> operands;
    bool exact = true;
    for (const int operand : backend::operands(instruction)) {
      operands.push_back(routine_.value_of_[operand]);
      exact &= code_[operand].dtype == dtype || code_[operand].dtype == VL_BOOL;
    }
    const vl_dtype source = code_[backend::operands(instruction).back()].dtype;
    const vl_dtype working = working_dtype(source);
    if (opcode == VL_CAST && working == working_dtype(dtype) && dtype != VL_BOOL) {
      return exact ? operands[0] : narrowed(operands[0], dtype);
    }
    const bool slow = (opcode >= VL_SQRT && opcode <= VL_ATAN2) || opcode == VL_UNIFORM;
    const double cycles = (slow ? 0.7 : 0.07) * (working == VL_F32 ? 1 : 8);
    const int value = add_step(step_for(opcode, working, dtype), operands, dtype, cycles);
    const bool selects = opcode == VL_WHERE || opcode == VL_MAXIMUM || opcode == VL_MINIMUM;
    return exact && selects ? value : narrowed(value, dtype);
  }

  void add_store(const Output& output, bool several) {
    Action store = on_port(Kind::store, output.port);
    store.value = routine_.value_of_[output.instruction];
    store.bytes = actions_[store.value].bytes;
    Action& maker = actions_[store.value];
    // Another output may overwrite the input before this one has it.
    if (maker.kind == Kind::load && several) maker.direct = false;
    const bool is_last = store.value == routine_.value_count_ - 1;
    if (is_last && maker.kind == Kind::compute && !maker.lasts && !maker.direct && store.direct) {
      maker.direct = true;
      maker.port = output.port;
    }
    routine_.cycles_ += 0.25;
    actions_.push_back(store);
  }

  void assign_registers(std::span<const int> kept) {
    std::vector<std::size_t> last_use(routine_.value_count_);
    for (std::size_t i = 0; i < actions_.size(); ++i) {
      const Action& action = actions_[i];
      if (action.kind == Kind::store) last_use[action.value] = i;
      for (int k = 0; action.kind == Kind::compute && k < 3; ++k) last_use[action.operands[k]] = i;
    }
    for (const int instruction : kept) last_use[routine_.value_of_[instruction]] = actions_.size();

    std::vector<int> spare;  // Values whose registers are free.
    for (int i = 0; i < routine_.value_count_; ++i) {
      Action& action = actions_[i];
      for (int k = 0; action.kind == Kind::compute && k < 3; ++k) {
        const int operand = action.operands[k];
        if (actions_[operand].lasts || last_use[operand] != static_cast<std::size_t>(i)) continue;
        spare.push_back(operand);
        last_use[operand] = 0;
      }
      const auto found = std::ranges::find(spare.rbegin(), spare.rend(), action.bytes,
                                           [&](int value) { return actions_[value].bytes; });
      if (action.lasts || found == spare.rend()) {
        action.place = routine_.register_bytes_;
        // The extra line keeps registers from falling on the same cache sets.
        routine_.register_bytes_ += action.bytes * static_cast<int>(tile_size) + 64;
      } else {
        action.place = actions_[*found].place;
        spare.erase(std::next(found).base());
      }
    }
  }

  // A tile is read in a burst, and then memory would idle through the other steps. These keep it busy, evenly.
  void add_prefetches() {
    std::vector<Action> prefetches;
    for (int port = 0; port < std::ssize(ports_); ++port) {
      if ((routine_.used_ >> port & 1U) == 0 || !ports_[port].streams) continue;
      prefetches.push_back(
          {.kind = Kind::prefetch, .port = port, .bytes = static_cast<int>(backend::size_of(ports_[port].dtype))});
    }
    const std::size_t count = actions_.size();
    for (std::size_t i = prefetches.size(); i-- > 0;)
      actions_.insert(actions_.begin() + count * i / prefetches.size(), prefetches[i]);
  }

  Routine& routine_;
  std::vector<Action>& actions_;
  std::span<const vl_instruction> code_;
  std::span<const Port> ports_;
};

namespace {

// Asks for the tile after next.
void prefetch(const View& view, Extent extent, int64_t size) {
  if (view.column != 1) return;
  if (view.row == extent.columns) extent = {1, extent.count()};
  const bool goes_down = extent.rows > 1 || (view.row > extent.columns && view.row <= 4096);
  const char* row = static_cast<const char*>(view.base) +
                    (view.offset + (goes_down ? 2 * extent.rows * view.row : 2 * tile_size)) * size;
  for (int64_t r = 0; r < extent.rows; ++r) prefetch_lines(row + r * view.row * size, extent.columns * size);
}

}  // namespace

Routine::Routine(std::span<const vl_instruction> code, std::span<const Port> ports, std::span<const Output> outputs,
                 std::span<const int> kept) {
  Compiler(*this, code, ports).compile(outputs, kept);
}

Machine::Machine(const Routine& routine, const vl_scalar* scalars)
    : routine_(routine),
      scalars_(scalars),
      memory_(routine.register_bytes_ + routine.value_count_ * int64_t{sizeof(void*)}),
      values_(reinterpret_cast<const void**>(memory_.as<std::byte>() + routine.register_bytes_)) {}

void Machine::run(const View* views, Extent extent) {
  using Kind = Routine::Action::Kind;
  const bool covered =
      extent.columns == held_.columns ? extent.rows <= held_.rows : extent.rows == 1 && extent.columns < held_.columns;
  Ports changed = stale_;
  for (Ports rest = routine_.repeating_; rest != 0; rest &= rest - 1) {
    const int port = std::countr_zero(rest);
    if (!covered || offsets_[port] != views[port].offset) changed |= Ports{1} << port;
    offsets_[port] = views[port].offset;
  }
  stale_ = 0;
  if (!covered || changed != 0) held_ = extent;

  const int64_t count = round_up(extent.count(), step_group);
  // The tile in the tensor itself, if steps can work on it there.
  const auto in_place = [&](const Routine::Action& action) -> void* {
    const View& view = views[action.port];
    const bool dense = view.column == 1 && (view.row == extent.columns || extent.rows == 1) && count == extent.count();
    return dense ? static_cast<std::byte*>(view.base) + view.offset * action.bytes : nullptr;
  };
  for (const Routine::Action& action : routine_.actions_) {
    if (action.lasts && covered && (action.depends & changed) == 0) continue;
    void* const direct = action.direct ? in_place(action) : nullptr;
    void* out = memory_.as<std::byte>() + action.place;
    switch (action.kind) {
      case Kind::compute:
        if (direct != nullptr) out = direct;
        action.step(out, values_[action.operands[0]], values_[action.operands[1]], values_[action.operands[2]], count);
        break;
      case Kind::load:
        if (direct != nullptr) {
          out = direct;
        } else {
          action.mover.load(views[action.port], extent, out, extent.columns);
        }
        break;
      case Kind::index:
        for (int64_t r = 0; r < extent.rows; ++r) {
          const View view = views[action.port];
          int64_t* row = static_cast<int64_t*>(out) + r * extent.columns;
          for (int64_t c = 0; c < extent.columns; ++c) row[c] = view.offset + r * view.row + c * view.column;
        }
        break;
      case Kind::scalar:
      case Kind::constant:
        action.step(out, action.kind == Kind::scalar ? scalars_ + action.immediate.i : &action.immediate, nullptr,
                    nullptr, count);
        break;
      case Kind::prefetch:
        prefetch(views[action.port], extent, action.bytes);
        continue;
      case Kind::store:
        if (direct != values_[action.value]) {
          action.mover.store(values_[action.value], extent.columns, extent, views[action.port]);
        }
        continue;
    }
    values_[action.value] = out;
  }
}

}  // namespace volute::cpu
