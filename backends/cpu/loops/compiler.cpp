// Turns instructions into a routine's actions.
#include <volute/backend/task.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "loops/routine.hpp"

namespace volute::cpu {
namespace {

using Kind = Action::Kind;

// An action, with what a native loop would need to do its work. Until they are joined, a value's number is its place.
struct Draft : Action {
  bool joins = false;  // For a load: whether a native loop can read the port itself.
  vl_opcode opcode = VL_LOAD;
  vl_dtype dtype = VL_F32;
};

std::vector<int> values_read(const Action& action) {
  if (action.kind == Kind::compute) return {std::begin(action.operands), std::end(action.operands)};
  if (action.kind == Kind::store) return {action.value};
  std::vector<int> values;
  for (const Action::Array& array : action.arrays) {
    if (array.port < 0) values.push_back(array.value);
  }
  return values;
}

class Translator {
 public:
  Translator(Routine& routine, std::span<const vl_instruction> code, std::span<const Port> ports)
      : routine_(routine), code_(code), ports_(ports) {
    routine.value_of.assign(code.size(), -1);
  }

  std::vector<Draft> run(std::span<const Output> outputs, std::span<const int> kept) {
    std::vector<bool> needed(code_.size());
    for (const Output& output : outputs) needed[output.instruction] = true;
    for (const int instruction : kept) needed[instruction] = true;
    for (int i = static_cast<int>(code_.size()) - 1; i >= 0; --i) {
      for (const int operand : backend::operands(code_[i])) needed[operand] = needed[operand] || needed[i];
    }
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (needed[i]) routine_.value_of[i] = translate(code_[i]);
    }
    routine_.value_count = static_cast<int>(drafts_.size());
    for (const Output& output : outputs) add_store(output, outputs.size() > 1);
    return std::move(drafts_);
  }

 private:
  int add(Draft draft, vl_dtype dtype, double cycles = 0.07) {
    draft.value = static_cast<int>(drafts_.size());
    draft.bytes = static_cast<int>(backend::size_of(working_dtype(dtype)));
    draft.lasts = (draft.depends & ~routine_.repeating) == 0;
    if (!draft.lasts) routine_.cycles += cycles;
    if (draft.lasts && draft.kind == Kind::compute) draft.joins = false;
    drafts_.push_back(draft);
    return draft.value;
  }

  int add_step(Step step, vl_opcode opcode, std::span<const int> operands, vl_dtype dtype, double cycles = 0.07) {
    Draft draft{{.kind = Kind::compute, .step = step}, is_native(opcode, dtype), opcode, dtype};
    for (std::size_t i = 0; i < 3; ++i) {
      draft.operands[i] = operands[std::min(i, operands.size() - 1)];
      draft.depends |= drafts_[draft.operands[i]].depends;
      draft.joins &= drafts_[draft.operands[i]].bytes == sizeof(float);
    }
    return add(draft, dtype, cycles);
  }

  int narrowed(int value, vl_dtype dtype) {
    const Step step = narrowing_for(dtype);
    return step != nullptr ? add_step(step, VL_CAST, {&value, 1}, dtype) : value;
  }

  Draft on_port(Kind kind, int index) {
    const Port& port = ports_[index];
    routine_.repeating |= Ports{port.repeats} << index;
    const bool in_line = port.column == 1 || (port.column == 0 && kind == Kind::load);
    return {{.kind = kind,
             .direct = port.dtype == working_dtype(port.dtype),
             .port = index,
             .depends = Ports{1} << index,
             .mover = mover_for(port.dtype)},
            kind != Kind::index && in_line && is_native_array(port.dtype)};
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
      return narrowed(add({{.kind = kind, .step = filling_for(dtype), .immediate = instruction.immediate}}, dtype),
                      dtype);
    }
    std::vector<int> operands;
    bool exact = true;
    for (const int operand : backend::operands(instruction)) {
      operands.push_back(routine_.value_of[operand]);
      exact &= code_[operand].dtype == dtype || code_[operand].dtype == VL_BOOL;
    }
    const vl_dtype source = code_[backend::operands(instruction).back()].dtype;
    const vl_dtype working = working_dtype(source);
    if (opcode == VL_CAST && working == working_dtype(dtype) && dtype != VL_BOOL) {
      return exact ? operands[0] : narrowed(operands[0], dtype);
    }
    const bool slow = (opcode >= VL_SQRT && opcode <= VL_ATAN2) || opcode == VL_UNIFORM;
    const double cycles = (slow ? 0.7 : 0.07) * (working == VL_F32 ? 1 : 8);
    const int value = add_step(step_for(opcode, working, dtype), opcode, operands, dtype, cycles);
    const bool selects = opcode == VL_WHERE || opcode == VL_MAXIMUM || opcode == VL_MINIMUM;
    return exact && selects ? value : narrowed(value, dtype);
  }

  void add_store(const Output& output, bool several) {
    Draft store = on_port(Kind::store, output.port);
    store.value = routine_.value_of[output.instruction];
    Draft& maker = drafts_[store.value];
    store.bytes = maker.bytes;
    // Another output may overwrite the input before this one has it.
    if (maker.kind == Kind::load && several) maker.direct = maker.joins = false;
    const bool is_last = store.value == routine_.value_count - 1;
    if (is_last && maker.kind == Kind::compute && !maker.lasts && !maker.direct && store.direct) {
      maker.direct = true;
      maker.port = output.port;
    }
    routine_.cycles += 0.25;
    drafts_.push_back(store);
  }

  Routine& routine_;
  std::span<const vl_instruction> code_;
  std::span<const Port> ports_;
  std::vector<Draft> drafts_;
};

// Replaces each run of simple actions with a native loop.
class Joiner {
 public:
  Joiner(const std::vector<Draft>& drafts, std::span<const Port> ports, std::span<const int> kept)
      : drafts_(drafts), ports_(ports), last_use_(drafts.size()) {
    for (int i = 0; i < std::ssize(drafts); ++i) {
      for (const int value : values_read(drafts[i])) last_use_[value] = i;
    }
    for (const int value : kept) last_use_[value] = static_cast<int>(drafts.size());
  }

  std::vector<Action> run() {
    std::vector<int> members;
    for (int i = 0; i < std::ssize(drafts_); ++i) {
      const Draft& draft = drafts_[i];
      const bool works = draft.kind == Kind::compute || draft.kind == Kind::store;
      if (works && draft.joins && (draft.kind == Kind::compute || !members.empty())) {
        members.push_back(i);
        continue;
      }
      if (works && !draft.lasts) join(std::exchange(members, {}));
      actions_.push_back(draft);
    }
    join(members);
    return std::move(actions_);
  }

 private:
  struct Loop {
    Formula formula;
    std::vector<Action::Array> arrays;
    std::map<int, int> instruction_of;  // By value.

    int add(const Formula::Array& form, const Action::Array& array) {
      formula.arrays.push_back(form);
      arrays.push_back(array);
      return static_cast<int>(arrays.size()) - 1;
    }
    int add(int value, const vl_instruction& instruction) {
      formula.code.push_back(instruction);
      return instruction_of[value] = static_cast<int>(formula.code.size()) - 1;
    }
  };

  int port_array(Loop& loop, int index) const {
    const Port& port = ports_[index];
    return loop.add({.dtype = port.dtype, .spreads = port.column == 0, .streams = port.streams},
                    {index, 0, static_cast<int>(backend::size_of(port.dtype))});
  }

  int register_array(Loop& loop, int value) const {
    const Draft& maker = drafts_[value];
    const bool uniform = maker.depends == 0;
    return loop.add({.spreads = uniform, .is_number = maker.kind == Kind::constant && !std::isnan(maker.immediate.f)},
                    {-1, value, uniform ? 0 : maker.bytes});
  }

  int read(Loop& loop, int value) const {
    if (loop.instruction_of.contains(value)) return loop.instruction_of[value];
    const Draft& maker = drafts_[value];
    const int array =
        maker.kind == Kind::load && maker.joins ? port_array(loop, maker.port) : register_array(loop, value);
    return loop.add(value, {VL_LOAD, VL_F32, {}, {.i = array}});
  }

  void join(std::span<const int> members) {
    if (members.empty()) return;
    Loop loop;
    std::vector<Action> results;
    for (const int member : members) {
      const Draft& draft = drafts_[member];
      if (draft.kind == Kind::store) {
        loop.formula.stores.push_back({read(loop, draft.value), port_array(loop, draft.port)});
        continue;
      }
      vl_instruction instruction{draft.opcode, draft.dtype, {}, {}};
      for (int k = 0; k < 3; ++k) instruction.operands[k] = read(loop, draft.operands[k]);
      const int result = loop.add(member, instruction);
      if (last_use_[member] <= members.back()) continue;
      loop.formula.stores.push_back({result, register_array(loop, member)});
      results.push_back({.kind = Kind::reserve, .value = member, .bytes = draft.bytes});
    }
    const auto native = loop.arrays.size() <= most_ports ? native_loop(loop.formula) : nullptr;
    if (!native) {
      join(members.first(members.size() / 2));
      return join(members.subspan(members.size() / 2));
    }
    actions_.insert(actions_.end(), results.begin(), results.end());
    actions_.push_back({.kind = Kind::native, .loop = native, .arrays = std::move(loop.arrays)});
  }

  const std::vector<Draft>& drafts_;
  std::span<const Port> ports_;
  std::vector<int> last_use_;
  std::vector<Action> actions_;
};

// By value, the place of the last action that reads it, or -1.
std::vector<int> last_uses(const Routine& routine, std::span<const int> kept) {
  std::vector<int> last_use(routine.value_count, -1);
  for (int i = 0; i < std::ssize(routine.actions); ++i) {
    for (const int value : values_read(routine.actions[i])) last_use[value] = i;
  }
  for (const int value : kept) last_use[value] = static_cast<int>(routine.actions.size());
  return last_use;
}

// Native loops read their ports for themselves.
void drop_unread_loads(Routine& routine, std::span<const int> kept) {
  const std::vector<int> last_use = last_uses(routine, kept);
  std::erase_if(routine.actions,
                [&](const Action& action) { return action.kind == Kind::load && last_use[action.value] < 0; });
}

void assign_registers(Routine& routine, std::span<const int> kept) {
  std::vector<int> last_use = last_uses(routine, kept);

  std::vector<const Action*> makers(routine.value_count);
  std::vector<const Action*> spare;  // Those whose registers are free.
  int registers = 0;
  int busy_bytes = 0;  // For each element of a tile.
  for (int i = 0; i < std::ssize(routine.actions); ++i) {
    Action& action = routine.actions[i];
    if (action.kind == Kind::store || action.kind == Kind::prefetch) continue;
    for (const int value : values_read(action)) {
      if (makers[value]->lasts || last_use[value] != i) continue;
      spare.push_back(makers[value]);
      last_use[value] = 0;
    }
    if (action.kind == Kind::native) continue;
    makers[action.value] = &action;
    const auto found = std::ranges::find(spare.rbegin(), spare.rend(), action.bytes, &Action::bytes);
    if (action.lasts || found == spare.rend()) {
      action.place = registers;
      registers += action.bytes;
      if (!action.lasts || action.depends != 0) busy_bytes += action.bytes;
    } else {
      action.place = (*found)->place;
      spare.erase(std::next(found).base());
    }
  }

  // Larger tiles spread the cost of each action, but make longer bursts of prefetching.
  const bool prefetches = std::ranges::contains(routine.actions, Kind::prefetch, &Action::kind);
  while (!prefetches && routine.capacity < 4 * tile_size && 2 * routine.capacity * busy_bytes <= 24576)
    routine.capacity *= 2;
  if (routine.value_count == 1 && busy_bytes == sizeof(float) && !kept.empty()) routine.capacity = plain_tile_size;
  // The extra line keeps registers from falling on the same cache sets.
  const int scale = static_cast<int>(routine.capacity) + 16;
  for (Action& action : routine.actions) action.place *= scale;
  routine.register_bytes = registers * scale;
}

// Steps read a tile in a burst, and then memory would idle through the others. These keep it busy, evenly.
void add_prefetches(std::vector<Action>& actions, std::span<const Port> ports) {
  std::vector<Action> prefetches;
  for (const Action& action : actions) {
    if ((action.kind != Kind::load && action.kind != Kind::store) || !ports[action.port].streams) continue;
    const auto bytes = static_cast<int>(backend::size_of(ports[action.port].dtype));
    prefetches.push_back({.kind = Kind::prefetch, .port = action.port, .bytes = bytes});
  }
  const std::size_t count = actions.size();
  for (std::size_t i = prefetches.size(); i-- > 0;) {
    actions.insert(actions.begin() + count * i / prefetches.size(), prefetches[i]);
  }
}

}  // namespace

Routine compile(std::span<const vl_instruction> code, std::span<const Port> ports, std::span<const Output> outputs,
                std::span<const int> kept, bool wide_rows) {
  Routine routine;
  const std::vector<Draft> drafts = Translator(routine, code, ports).run(outputs, kept);
  std::vector<int> kept_values(kept.size());
  std::ranges::transform(kept, kept_values.begin(), [&](int instruction) { return routine.value_of[instruction]; });
  routine.actions =
      wide_rows ? Joiner(drafts, ports, kept_values).run() : std::vector<Action>(drafts.begin(), drafts.end());
  drop_unread_loads(routine, kept_values);
  add_prefetches(routine.actions, ports);
  assign_registers(routine, kept_values);
  return routine;
}

}  // namespace volute::cpu
