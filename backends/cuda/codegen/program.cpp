#include "codegen/program.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace volute::cuda {
namespace {

using backend::is_reduction;
using backend::ValueClass;
using fmt::format;

const char* value_type(vl_dtype dtype) {
  return std::array{"f32", "f64", "i64", "bool"}[static_cast<int>(backend::class_of(dtype))];
}

// The reduction that gathers for instruction i. A mean comes free with a variance of the same operand.
int gatherer(const vl_op& op, int i) {
  const auto code = backend::instructions(op);
  const auto found = std::ranges::find_if(code, [&](const vl_instruction& other) {
    return code[i].opcode == VL_MEAN && other.opcode == VL_VARIANCE && other.operands[0] == code[i].operands[0];
  });
  return found == code.end() ? i : static_cast<int>(found - code.begin());
}

bool gathers(const vl_op& op, int i) { return is_reduction(op.program.instructions[i].opcode) && gatherer(op, i) == i; }

vl_dtype operand_dtype(const vl_op& op, int i) {
  return op.program.instructions[op.program.instructions[i].operands[0]].dtype;
}

std::string reduction_type(const vl_op& op, int i) {
  const char* type = operand_dtype(op, i) == VL_BOOL ? "i64" : value_type(operand_dtype(op, i));
  const vl_opcode opcode = op.program.instructions[i].opcode;
  if (opcode == VL_ARGMAX) return format("Argmax<{}>", type);
  if (opcode == VL_VARIANCE) return format("Moments<{}>", type);
  return format("Total<{}, Combine::{}>", type, backend::opcodes[opcode == VL_MEAN ? VL_SUM : opcode].name);
}

// Whether the result is one of the operands, up to its sign, so that rounding may as well come after it.
bool selects(const vl_op& op, const vl_instruction& instruction) {
  const vl_opcode opcode = instruction.opcode;
  const auto alike = [&](int i) {
    const vl_dtype dtype = op.program.instructions[i].dtype;
    return dtype == instruction.dtype || dtype == VL_BOOL;
  };
  return (opcode == VL_MAXIMUM || opcode == VL_MINIMUM || opcode == VL_WHERE || opcode == VL_NEG) &&
         backend::is_floating(instruction.dtype) && std::ranges::all_of(backend::operands(instruction), alike);
}

// Instruction i's value is `vi`: a local of the lane loop if it changes with each step, and otherwise an array member.
class Generator {
 public:
  Generator(const vl_op& op, const std::vector<bool>& varying)
      : op_(op),
        code_(backend::instructions(op)),
        varying_(varying),
        stages_(backend::stages(op)),
        exact_(code_.size()) {
    for (int i = 0; i < size(); ++i) {
      const auto changes = [&](int operand) { return stages_[operand].per_element; };
      stages_[i].per_element =
          reads(i) ? varying[code_[i].immediate.i]
                   : !is_reduction(code_[i].opcode) && std::ranges::any_of(backend::operands(code_[i]), changes);
    }
    for (int i = size() - 1; i >= 0; --i) {
      if (!exact_[i] && selects(op, code_[i])) continue;
      for (const int operand : backend::operands(code_[i])) exact_[operand] = true;
    }
  }

  [[nodiscard]] std::string text(std::string_view name) const {
    const int passes = backend::pass_count(op_);
    std::string partials;
    std::string steps;
    std::string settled;
    std::string conclusions;
    for (int pass = 0; pass < passes; ++pass) {
      const auto branch = [&](const std::string& body) {
        return format("if constexpr (Pass == {}) {{\n{}}}\n", pass, body);
      };
      partials += partial_struct(pass);
      steps += branch(step(pass));
      settled += branch(format("return Partial{}{{{}}};\n", pass, each_gatherer(pass, "r{0}[i].settled(count), ")));
      conclusions += branch(conclude(pass));
    }
    return format(
        "struct {} {{\nstatic constexpr int passes = {};\n{}"
        "template <int V> struct Lanes {{\nint count = 0;\nbool first = true;\n{}struct Fetched {{\n{}}};\n"
        "DEVICE void begin(const auto& a) {{\n{}{}}}\n"
        "static DEVICE Fetched fetch(const auto& a) {{\nreturn {{\n{}}};\n}}\n"
        "template <int Pass> DEVICE void step(const auto& a, const Fetched& f, Indices places) {{\n{}"
        "++count;\nfirst = false;\n}}\n"
        "template <int Pass> DEVICE auto partial(int i) const {{\n{}}}\n"
        "template <int Pass> DEVICE void conclude(const auto& a, const auto& totals, i64 length, bool store) {{\n{}"
        "count = 0;\nfirst = true;\n}}\n}};\n}};\n",
        name, passes, partials, members(), each_input(true, "Pack<{1}, V> t{0};\n", "Indices t{0};\n"),
        each_input(false, "const auto t{0} = a.template load<{0}, {1}>();\n",
                   "const auto t{0} = a.template index<{0}>();\n"),
        lanes(invariants(0)), each_input(true, "a.template load<{0}, {1}>(),\n", "a.template index<{0}>(),\n"), steps,
        settled, conclusions);
  }

 private:
  [[nodiscard]] int size() const { return static_cast<int>(code_.size()); }
  [[nodiscard]] bool reads(int i) const { return code_[i].opcode == VL_LOAD || code_[i].opcode == VL_INDEX; }
  [[nodiscard]] std::string value(int i) const { return format("v{}{}", i, stages_[i].per_element ? "" : "[i]"); }
  static std::string lanes(const std::string& body) {
    return format("UNROLL for (int i = 0; i < V; ++i) {{\n{}}}\n", body);
  }

  // A line for each load or index instruction that changes with each step, or for each that does not.
  [[nodiscard]] std::string each_input(bool changing, const char* load, const char* index) const {
    std::string text;
    std::vector<bool> seen(op_.input_count);
    for (int i = 0; i < size(); ++i) {
      if (!reads(i) || stages_[i].per_element != changing || seen[code_[i].immediate.i]) continue;
      const int64_t k = code_[i].immediate.i;
      seen[k] = true;
      text += format(fmt::runtime(code_[i].opcode == VL_LOAD ? load : index), k, type_name(op_.inputs[k].dtype));
    }
    return text;
  }

  // A line for each reduction of a pass, from its number, its type and its operand.
  [[nodiscard]] std::string each_gatherer(int pass, const char* line) const {
    std::string text;
    for (int i = 0; i < size(); ++i) {
      if (!gathers(op_, i) || stages_[i].pass != pass + 1) continue;
      text += format(fmt::runtime(line), i, reduction_type(op_, i), value(code_[i].operands[0]));
    }
    return text;
  }

  [[nodiscard]] std::string unrounded(int i) const {
    const vl_instruction& instruction = code_[i];
    const bool floating = backend::is_floating(instruction.dtype);
    std::vector<std::string> operands;
    for (const int operand : backend::operands(instruction)) operands.push_back(value(operand));
    switch (instruction.opcode) {
      case VL_LOAD:
      case VL_INDEX:
        return format("t{}[i]", instruction.immediate.i);
      case VL_SCALAR:
        return format("a.scalar({}).{}", instruction.immediate.i, floating ? 'f' : 'i');
      case VL_CONSTANT:
        return format("{}({:#x}ULL)", floating ? "__longlong_as_double" : "i64",
                      std::bit_cast<std::uint64_t>(instruction.immediate));
      case VL_CAST:
        return operands[0];
      case VL_UNIFORM:
        return format("op::uniform<{}>({})", value_type(instruction.dtype), fmt::join(operands, ", "));
      case VL_MEAN:
      case VL_VARIANCE:
        return format("totals[i].r{}.{}(length)", gatherer(op_, i), backend::opcodes[instruction.opcode].name);
      default:
        if (is_reduction(instruction.opcode)) return format("totals[i].r{}.value", i);
        return format("op::{}({})", backend::opcodes[instruction.opcode].name, fmt::join(operands, ", "));
    }
  }

  [[nodiscard]] std::string assignment(int i) const {
    const vl_instruction& instruction = code_[i];
    const bool rounds = exact_[i] && instruction.opcode != VL_LOAD && !selects(op_, instruction);
    return format("{} = {}({});\n", value(i),
                  rounds ? format("round_to<{}>", type_name(instruction.dtype)) : value_type(instruction.dtype),
                  unrounded(i));
  }

  [[nodiscard]] std::string invariants(int pass) const {
    std::string text;
    for (int i = 0; i < size(); ++i) {
      if (!stages_[i].per_element && stages_[i].pass == pass) text += assignment(i);
    }
    return text;
  }

  [[nodiscard]] std::string members() const {
    std::string text;
    for (int i = 0; i < size(); ++i) {
      if (!stages_[i].per_element) text += format("{} v{}[V];\n", value_type(code_[i].dtype), i);
      if (gathers(op_, i)) text += format("{} r{}[V];\n", reduction_type(op_, i), i);
    }
    return text;
  }

  [[nodiscard]] std::string partial_struct(int pass) const {
    const std::string fields = each_gatherer(pass, "{1} r{0};\n");
    return format(
        "struct Partial{0} {{\nstatic constexpr bool reduces = {1};\n{2}DEVICE void merge(const Partial{0}& b) "
        "{{\n{3}}}\n}};\n",
        pass, !fields.empty(), fields, each_gatherer(pass, "r{0}.merge(b.r{0});\n"));
  }

  [[nodiscard]] std::string store(int k, const std::string& array) const {
    return format("a.template store<{}>(Pack<{}, V>::of({}));\n", op_.input_count + k, type_name(op_.outputs[k].dtype),
                  array);
  }

  [[nodiscard]] std::string step(int pass) const {
    std::string head =
        each_input(true, "const auto t{0} = a.template use<{0}>(f.t{0});\n", "const auto t{0} = f.t{0};\n");
    std::string body;
    std::string tail;
    for (int i = 0; i < size(); ++i) {
      if (stages_[i].per_element && stages_[i].pass <= pass) body += "const auto " + assignment(i);
    }
    body += each_gatherer(pass, "r{0}[i].add({2}, places[i], first);\n");
    for (int k = 0; k < op_.output_count; ++k) {
      const int result = op_.program.results[k];
      if (!varying_[op_.input_count + k] || stages_[result].pass != pass) continue;
      head += format("{} o{}[V];\n", value_type(code_[result].dtype), k);
      body += format("o{}[i] = {};\n", k, value(result));
      tail += store(k, format("o{}", k));
    }
    return head + lanes(body) + tail;
  }

  [[nodiscard]] std::string conclude(int pass) const {
    std::string text = lanes(invariants(pass + 1));
    for (int k = 0; k < op_.output_count; ++k) {
      const int result = op_.program.results[k];
      if (varying_[op_.input_count + k] || std::max(stages_[result].pass, 1) != pass + 1) continue;
      text += "if (store) " + store(k, format("v{}", result));
    }
    return text;
  }

  const vl_op& op_;
  std::span<const vl_instruction> code_;
  const std::vector<bool>& varying_;
  std::vector<backend::Stage> stages_;
  std::vector<bool> exact_;  // Whether a value must be rounded. Storing rounds anyway.
};

}  // namespace

void OperandTable::add(const vl_op& op) {
  for (const vl_tensor& tensor : backend::inputs(op)) slots.push_back(tensor.slot);
  for (const vl_tensor& tensor : backend::outputs(op)) slots.push_back(tensor.slot);
  int64_t count = 0;
  for (const vl_instruction& instruction : backend::instructions(op)) {
    if (instruction.opcode == VL_SCALAR) count = std::max(count, instruction.immediate.i + 1);
  }
  for (int i = 0; i < count; ++i) scalars.push_back(op.program.first_scalar + i);
}

std::string OperandTable::declaration() const {
  return format("#include \"device/program.cuh\"\nstruct Operands {{ void* tensors[{}]; Scalar scalars[{}]; }};\n",
                slots.size(), words() - slots.size());
}

Words OperandTable::bind(const vl_launch& launch) const {
  Words result(words());
  auto word = result.begin();
  for (const std::int32_t slot : slots) *word++ = reinterpret_cast<std::uintptr_t>(address(launch, slot));
  for (const std::int32_t scalar : scalars) *word++ = std::bit_cast<std::uint64_t>(launch.scalars[scalar]);
  return result;
}

std::string generate(const vl_op& op, std::string_view name, const std::vector<bool>& varying) {
  return Generator(op, varying).text(name);
}

std::size_t partial_size(const vl_op& op) {
  std::size_t fields = 0;
  std::size_t field_size = 4;
  for (int i = 0; i < op.program.length; ++i) {
    if (!gathers(op, i)) continue;
    const vl_opcode opcode = op.program.instructions[i].opcode;
    fields += opcode == VL_VARIANCE ? 4 : opcode == VL_ARGMAX ? 2 : 1;
    if (opcode == VL_ARGMAX || backend::class_of(operand_dtype(op, i)) != ValueClass::f32) field_size = 8;
  }
  return fields * field_size;
}

}  // namespace volute::cuda
