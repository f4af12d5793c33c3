// Questions that most backends ask about a task.
#pragma once

#include <volute/backend.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace volute::backend {

/// The type in which an instruction computes.
enum class ValueClass : std::uint8_t { f32, f64, integer, boolean };

constexpr ValueClass class_of(vl_dtype dtype) {
  if (dtype == VL_BOOL) return ValueClass::boolean;
  if (dtype == VL_F64) return ValueClass::f64;
  return dtype < VL_F64 ? ValueClass::f32 : ValueClass::integer;
}

constexpr bool is_floating(vl_dtype dtype) { return dtype <= VL_F64; }

/// Bytes in one element.
constexpr std::size_t size_of(vl_dtype dtype) { return std::array<std::size_t, 8>{4, 2, 2, 8, 8, 4, 1, 1}[dtype]; }

/// An opcode's row of VL_OPCODES.
struct OpcodeInfo {
  const char* name;
  int operands;
};

#define VL_OPCODE_INFO(opcode, name, operands) OpcodeInfo{name, operands},
inline constexpr std::array opcodes{VL_OPCODES(VL_OPCODE_INFO)};
#undef VL_OPCODE_INFO

constexpr bool is_reduction(vl_opcode opcode) { return opcode >= VL_SUM; }

constexpr bool is_conv(vl_op_kind kind) { return kind >= VL_CONV_FORWARD && kind <= VL_CONV_WEIGHT_GRAD; }
/// Whether ops of this kind work along vl_op::axis.
constexpr bool is_along_axis(vl_op_kind kind) { return kind >= VL_GATHER && kind <= VL_ARGSORT; }

inline std::span<const vl_tensor> inputs(const vl_op& op) { return {op.inputs, op.inputs + op.input_count}; }
inline std::span<const vl_tensor> outputs(const vl_op& op) { return {op.outputs, op.outputs + op.output_count}; }

inline std::span<const vl_instruction> instructions(const vl_op& op) {
  return {op.program.instructions, op.program.instructions + op.program.length};
}

inline std::span<const std::int32_t> operands(const vl_instruction& instruction) {
  return {instruction.operands, instruction.operands + opcodes[instruction.opcode].operands};
}

/// Whether the task has loops before or after its op.
inline bool is_chain(const vl_task& task) {
  return task.before[0] != nullptr || task.before[1] != nullptr || task.after != nullptr;
}

inline std::int64_t element_count(const vl_tensor& tensor) {
  std::int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.shape[axis];
  return count;
}

/// The product of a window's three sizes.
constexpr std::int64_t volume(std::span<const std::int64_t, 3> sizes) { return sizes[0] * sizes[1] * sizes[2]; }

/// Whether the tensor moves along any of the axes whose bits are set.
inline bool varies_along(const vl_tensor& tensor, std::uint32_t axes) {
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if ((axes >> axis & 1U) != 0 && tensor.shape[axis] > 1 && tensor.strides[axis] != 0) return true;
  }
  return false;
}

/// When and how often an instruction of a reduce is computed.
struct Stage {
  bool per_element = false;  ///< Otherwise it has one value for each row.
  int pass = 0;              ///< How many passes over the row must end first. A reduction gathers in the last of those.
};

inline std::vector<Stage> stages(const vl_op& op) {
  std::vector<Stage> result;
  for (const vl_instruction& instruction : instructions(op)) {
    Stage stage;
    if (instruction.opcode == VL_LOAD || instruction.opcode == VL_INDEX) {
      stage.per_element = varies_along(op.inputs[instruction.immediate.i], op.program.reduce_axes);
    }
    for (const std::int32_t operand : operands(instruction)) {
      stage.per_element |= result[operand].per_element;
      stage.pass = std::max(stage.pass, result[operand].pass);
    }
    if (is_reduction(instruction.opcode)) stage = {.per_element = false, .pass = stage.pass + 1};
    result.push_back(stage);
  }
  return result;
}

/// How many times a map or reduce goes over its elements.
inline int pass_count(const vl_op& op) {
  const std::vector<Stage> stage = stages(op);
  int count = 1;
  for (int i = 0; i < op.program.length; ++i) count = std::max(count, stage[i].pass);
  for (int i = 0; i < op.output_count; ++i) {
    if (varies_along(op.outputs[i], op.program.reduce_axes)) {
      count = std::max(count, stage[op.program.results[i]].pass + 1);
    }
  }
  return count;
}

/// How a tensor of a chain's loop lines up with the dense [batch, pixels, channels] tensor that the loop runs over.
enum class Alignment : std::uint8_t {
  uniform,             ///< One value for all.
  per_channel,         ///< Dense [channels].
  per_sample,          ///< Dense [batch].
  per_sample_channel,  ///< Dense [batch, channels].
  per_element,         ///< Dense [batch, pixels, channels].
  other
};

inline Alignment alignment_of(const vl_tensor& tensor, std::int64_t pixels, std::int64_t channels) {
  // Each pattern is its strides along channels, pixels and batch.
  const auto matches = [&](std::int64_t channel, std::int64_t pixel, std::int64_t sample) {
    const auto offset = [&](std::int64_t i) {
      return i % channels * channel + i / channels % pixels * pixel + i / channels / pixels * sample;
    };
    std::int64_t step = 1;
    for (int axis = tensor.rank - 1; axis >= 0; step *= tensor.shape[axis--]) {
      const std::int64_t end = step * tensor.shape[axis];
      for (const std::int64_t i : {step, channels, channels * pixels, end - step}) {
        if (i >= step && i < end && (i % step != 0 || offset(i) != i / step * tensor.strides[axis])) return false;
      }
    }
    return true;
  };
  if (matches(1, channels, channels * pixels)) return Alignment::per_element;
  if (matches(1, 0, 0)) return Alignment::per_channel;
  if (matches(0, 0, 0)) return Alignment::uniform;
  if (matches(0, 0, 1)) return Alignment::per_sample;
  return matches(1, 0, channels) ? Alignment::per_sample_channel : Alignment::other;
}

/// Where a tensor starts, on a device whose buffers are plain addresses.
template <class T = std::byte>
T* address(const vl_binding& binding) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(binding.buffer) + binding.offset);
}

}  // namespace volute::backend
