#include "runtime/plan/loop.hpp"

#include <volute/backend/task.hpp>

#include <algorithm>

namespace volute::runtime {

int Loop::add(const vl_instruction& instruction) {
  const auto found = std::ranges::find_if(code, [&](const vl_instruction& old) {
    return old.opcode == instruction.opcode && old.immediate.i == instruction.immediate.i &&
           old.dtype == instruction.dtype && std::ranges::equal(old.operands, instruction.operands);
  });
  const auto index = found - code.begin();
  if (found == code.end()) code.push_back(instruction);
  return static_cast<int>(index);
}

int Loop::load(const Port& port, vl_dtype dtype) {
  const std::int64_t index = std::ranges::find(inputs, port) - inputs.begin();
  if (index == std::ssize(inputs)) inputs.push_back(port);
  return add({port.slot >= 0 ? VL_LOAD : VL_INDEX, dtype, {}, {.i = index}});
}

std::optional<int> Loop::splice(const Loop& other, const Access& outer) {
  std::vector<Port> ports = other.inputs;
  std::vector<int> computed(ports.size(), -1);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Access> access = ports[i].access.through(outer);
    if (!access) return std::nullopt;
    ports[i].access = *access;
    const auto own = std::ranges::find(outputs, ports[i].slot, &Output::slot);
    if (own == outputs.end()) continue;
    if (ports[i] != static_cast<const Port&>(*own)) return std::nullopt;
    computed[i] = own->instruction;
  }

  std::vector<int> moved;
  moved.reserve(other.code.size());
  for (vl_instruction instruction : other.code) {
    if (instruction.opcode == VL_LOAD || instruction.opcode == VL_INDEX) {
      const std::int64_t input = instruction.immediate.i;
      moved.push_back(computed[input] >= 0 ? computed[input] : load(ports[input], instruction.dtype));
      continue;
    }
    for (int i = 0; i < backend::opcodes[instruction.opcode].operands; ++i)
      instruction.operands[i] = moved[instruction.operands[i]];
    moved.push_back(add(instruction));
  }
  return moved[other.outputs[0].instruction];
}

std::optional<Shape> Loop::shape() const {
  std::vector<const Access*> accesses;
  accesses.reserve(inputs.size() + outputs.size() + 1);
  for (const Port& port : inputs) accesses.push_back(&port.access);
  for (const Port& port : outputs) accesses.push_back(&port.access);
  if (rows) accesses.push_back(&*rows);
  return common_shape(accesses);
}

bool Loop::is_plain_copy() const {
  return code.size() == 1 && code[0].opcode == VL_LOAD && is_linear(inputs[0]) && outputs.size() == 1;
}

}  // namespace volute::runtime
