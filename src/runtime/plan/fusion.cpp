// Decides which maps are stored. Every other map is substituted into the loops that read it, and into the prologues of
// the ops that read it.
#include <algorithm>
#include <set>

#include "runtime/plan/grouping.hpp"

namespace volute::runtime {
namespace {

constexpr std::size_t most_instructions = 96;
constexpr std::size_t most_inputs = 16;
constexpr std::ptrdiff_t most_whole_inputs = 8;

// How a map or reduce is computed from stored values.
struct Definition {
  Loop loop;
  int phase = 0;
  bool substitutes = false;        ///< Whether readers compute it for themselves.
  bool substitutes_later = false;  ///< Whether those of later phases do, although it is stored.
  bool follows_reduction = false;  ///< Whether it has one element for each row of a reduction that it comes from.
};

std::ptrdiff_t whole_inputs(const Loop& loop) {
  return std::ranges::count_if(loop.inputs, [&](const Port& port) { return loop.is_whole(port); });
}

// Cheap enough to compute again for every element that it is broadcast to. One that itself broadcasts would cut the
// reader's rows short.
bool is_trivial(const Loop& loop, std::int64_t elements) {
  const auto is_flat = [&](const Port& port) {
    return port.access.footprint() == 1 || port.access.footprint() == loop.count;
  };
  return loop.code.size() <= 6 && loop.inputs.size() <= 2 && std::ranges::all_of(loop.inputs, is_flat) &&
         std::ranges::none_of(loop.code, [&](const vl_instruction& step) {
           return (step.opcode == VL_INDEX && elements > 16 * large_count) ||
                  (step.opcode >= VL_SQRT && step.opcode <= VL_ATAN2) || step.opcode == VL_UNIFORM ||
                  (step.opcode == VL_LOAD && step.dtype == VL_I64);
         });
}

class Fuser {
 public:
  explicit Fuser(Schedule& schedule)
      : schedule_(schedule), graph_(schedule.graph), trace_(schedule.trace), definitions_(trace_.slots.size()) {}

  void run() {
    for (const Record& record : trace_.records) {
      if (!graph_.is_needed(record)) continue;
      phase_ = record.phase;
      switch (record.kind) {
        case RecordKind::blank:
          schedule_.add({.record = &record, .phase = phase_});
          break;
        case RecordKind::op:
          add_op(record);
          break;
        case RecordKind::write:
          store(graph_.input(record, 0).slot, "it is written to");
          schedule_.add({.loops = {loop_of(record)},
                         .overwrites = graph_.input(record, 0).slot,
                         .phase = phase_,
                         .reason = "it is a region"});
          break;
        default:
          define(record);
      }
    }
    for (int slot = 0; slot < std::ssize(definitions_); ++slot) {
      if (graph_.holds[slot] == Hold::saved && schedule_.producer[slot] < 0) defer(slot);
    }
  }

 private:
  // The elements that a loop's record runs over, in memory order.
  [[nodiscard]] const Layout& domain(const Record& record) const {
    const bool of_input = record.kind == RecordKind::reduce || record.kind == RecordKind::write;
    return of_input ? graph_.input(record, 0).layout : record.layout;
  }

  [[nodiscard]] Place place_of(const Record& record, int operand) const {
    const Input& input = graph_.input(record, operand);
    return {input.slot, input.layout.offset != 0 ? graph_.input_index(record, operand) : -1};
  }

  void store(int slot, const char* reason) {
    if (trace_.slots[slot].record < 0 || schedule_.producer[slot] >= 0) return;
    schedule_loop(schedule_, definitions_[slot].loop, phase_, reason);
  }

  // The instruction for a tensor operand.
  int read(Loop& loop, const Port& port, bool substituting) {
    if (port.slot < 0) return loop.load(port, VL_I64);
    const Definition& source = definitions_[port.slot];
    const bool later = source.substitutes_later && source.phase != phase_ && loop.count <= source.loop.count;
    if (substituting && port.offset_input < 0 && (source.substitutes || later)) {
      if (const std::optional<int> result = loop.splice(source.loop, port.access)) return *result;
    }
    store(port.slot, "it is read in an order that its own inputs cannot follow");
    return loop.load(port, native(trace_.slots[port.slot].dtype));
  }

  Loop loop_of(const Record& record, bool substituting = true) {
    const Layout& elements = domain(record);
    const Ints order = memory_order(elements);
    const auto walk = [&](const Layout& layout) { return Access(broadcast_to(layout, elements.shape), order); };
    const int first = record.kind == RecordKind::write ? 1 : 0;
    Loop loop{elements.shape.numel()};
    vl_instruction instruction{record.opcode, native(record.result), {}, {}};
    for (int i = first; i < Graph::operand_count(record); ++i) {
      const Input& input = graph_.input(record, i);
      const std::optional<DType> wanted = record.operand_class(i);
      const vl_dtype wide = native(wanted.value_or(widest_in_class(record.dtype)));
      int& operand = instruction.operands[i - first];
      if (input.kind == InputKind::scalar) {
        operand = loop.add({VL_SCALAR, wide, {}, {.i = graph_.input_index(record, i)}});
      } else if (input.kind == InputKind::literal) {
        operand = loop.add({VL_CONSTANT, wide, {}, input.number});
      } else {
        operand = read(loop, {place_of(record, i), walk(input.layout)}, substituting);
      }
      if (wanted && backend::class_of(loop.code[operand].dtype) != backend::class_of(wide)) {
        operand = loop.add({VL_CAST, wide, {operand}, {}});
      }
    }
    const bool changes_nothing =
        record.opcode == VL_CAST && loop.code[instruction.operands[0]].dtype == instruction.dtype;
    const int result = changes_nothing ? instruction.operands[0] : loop.add(instruction);
    const Port output{{record.slot, first == 1 ? place_of(record, 0).offset_input : -1},
                      walk(first == 1 ? elements : record.layout)};
    loop.outputs.push_back({output, result});
    if (record.kind == RecordKind::reduce) loop.rows = output.access;
    return !substituting || loop.shape() ? loop : loop_of(record, false);
  }

  void define(const Record& record) {
    Definition& definition = definitions_[record.slot] = {loop_of(record), phase_};
    const Loop& loop = definition.loop;
    definition.follows_reduction = loop.rows || std::ranges::any_of(loop.inputs, [&](const Port& port) {
                                     return loop.is_whole(port) && definitions_[port.slot].follows_reduction &&
                                            definitions_[port.slot].phase == phase_;
                                   });
    const char* reason = loop.rows ? "it is a reduction" : reason_to_store(record, definition);
    definition.substitutes = reason == nullptr;
    if (reason == nullptr) return;
    // A backward pass that reads the map's input anyway need not read its result as well.
    definition.substitutes_later =
        !loop.rows && !is_too_long(loop) && whole_inputs(loop) == 1 &&
        std::ranges::all_of(loop.inputs, [&](const Port& port) {
          return !loop.is_whole(port) || (graph_.last_phase(port.slot) > phase_ && !trace_.slots[port.slot].stable);
        });
    store(record.slot, reason);
  }

  static bool is_too_long(const Loop& loop) {
    return loop.code.size() > most_instructions || loop.inputs.size() > most_inputs ||
           whole_inputs(loop) > most_whole_inputs;
  }

  // Null if there is none.
  const char* reason_to_store(const Record& record, const Definition& definition) {
    const Loop& loop = definition.loop;
    const std::vector<Graph::Reader>& readers = graph_.readers[record.slot];
    if (graph_.holds[record.slot] == Hold::held) return "the program holds it";
    if (is_too_long(loop)) return "its expression is too long";

    const bool lasts = graph_.holds[record.slot] == Hold::saved || graph_.last_phase(record.slot) > phase_;
    bool feeds_op = false;
    for (const auto& [reader, operand] : readers) {
      if (reader->kind == RecordKind::write && operand == 0) return "it is written to";
      if (graph_.input(*reader, operand).layout.offset != 0) return "a slice of it is read";
      feeds_op |= reader->kind == RecordKind::op;
      const bool repeated = reader->kind != RecordKind::op && domain(*reader).shape.numel() > loop.count;
      if (repeated && (definition.follows_reduction || !is_trivial(loop, domain(*reader).shape.numel())))
        return "it is broadcast";
    }
    if ((readers.size() == 1 || loop.is_plain_copy()) && !lasts && !feeds_op) return nullptr;

    const std::ptrdiff_t whole = whole_inputs(loop);
    if (whole > (lasts ? 1 : 2)) return "each reader would need several inputs in its place";
    // A gate or a norm would be a pass of its own, whereas an op that is its only reader applies it on the way.
    const bool on_the_way = !lasts && readers.size() == 1 && whole == 1 && waits_for_later_work(loop);
    if ((lasts || feeds_op || whole == 1) && !on_the_way && replaces_an_input(loop))
      return "it replaces an input that nothing else needs";
    for (const auto& [reader, operand] : readers) {
      if (reader->kind != RecordKind::op) continue;
      if (!can_be_prologue(*reader, operand)) return "an op reads it from memory";
      if (reader->phase != phase_) continue;
      Step step{.record = reader};
      step.before[operand] = loop;
      if (!schedule_.accepted(step, false)) return "the backend declined it as a prologue";
    }
    return nullptr;
  }

  [[nodiscard]] bool replaces_an_input(const Loop& loop) const {
    const int slot = loop.outputs[0].slot;
    return std::ranges::any_of(loop.inputs, [&](const Port& port) {
      return loop.is_whole(port) && size_of(trace_.slots[port.slot].dtype) >= size_of(trace_.slots[slot].dtype) &&
             graph_.serves_only(port.slot, slot);
    });
  }

  // Whether it needs something that is computed after its whole input, and so cannot join the step that makes that.
  [[nodiscard]] bool waits_for_later_work(const Loop& loop) const {
    const auto position = [&](const Port& port) {
      const int step = port.slot >= 0 ? schedule_.producer[port.slot] : -1;
      return step >= 0 ? schedule_.steps[step].position : -1;
    };
    const Port& latest = *std::ranges::max_element(loop.inputs, {}, position);
    return position(latest) >= 0 && !loop.is_whole(latest);
  }

  [[nodiscard]] bool can_be_prologue(const Record& record, int operand) const {
    if (!takes_chains(trace_, record)) return false;
    const vl_op_kind kind = trace_.ops[record.op].kind;
    const Input& input = graph_.input(record, operand);
    const Loop& loop = definitions_[input.slot].loop;
    // A weight is read many times over, so it is better converted once.
    const auto is_weight = [&](const Port& port) { return loop.is_whole(port) && trace_.slots[port.slot].stable; };
    return (operand == 0 || (operand == 1 && (kind == VL_MATMUL || kind == VL_CONV_WEIGHT_GRAD))) &&
           input.layout.offset == 0 && input.layout.shape.numel() == loop.count && is_dense(input.layout) &&
           std::ranges::none_of(loop.inputs, is_weight);
  }

  void add_op(const Record& record) {
    Step step{.record = &record, .phase = phase_};
    if (trace_.ops[record.op].kind == VL_SCATTER_ADD) step.overwrites = graph_.input(record, 2).slot;
    for (int i = 0; i < std::min(2, record.input_count); ++i) {
      const int slot = graph_.input(record, i).slot;
      if (definitions_[slot].substitutes && schedule_.producer[slot] < 0 && can_be_prologue(record, i)) {
        step.before[i] = definitions_[slot].loop;
        if (!schedule_.accepted(step, false)) step.before[i].reset();
      }
    }
    for (int i = 0; i < record.input_count; ++i) {
      if (i >= 2 || !step.before[i]) store(graph_.input(record, i).slot, "the backend declined it as a prologue");
    }
    schedule_.add(std::move(step));
  }

  // Keeps the records from the stored values up to this one, and those values.
  void defer(int slot) {
    std::set<int> records;
    std::vector<int> waiting{slot};
    while (!waiting.empty()) {
      const int next = waiting.back();
      waiting.pop_back();
      const int index = trace_.slots[next].record;
      if (index >= 0 && trace_.records[index].kind != RecordKind::map) store(next, "a backward pass needs it");
      if (index < 0 || schedule_.producer[next] >= 0) {
        schedule_.escapes[next] = true;
      } else if (records.insert(index).second) {
        for (const Input& input : trace_.inputs_of(trace_.records[index])) {
          if (input.slot >= 0) waiting.push_back(input.slot);
        }
      }
    }
    if (!records.empty()) schedule_.deferrals.push_back({slot, {records.begin(), records.end()}});
  }

  Schedule& schedule_;
  const Graph& graph_;
  const Trace& trace_;
  std::vector<Definition> definitions_;
  int phase_ = 0;
};

}  // namespace

void fuse(Schedule& schedule) { Fuser(schedule).run(); }

}  // namespace volute::runtime
