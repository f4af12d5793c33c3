#include "products/operands.hpp"

#include <volute/backend/task.hpp>

#include <functional>
#include <string>

namespace volute::cpu {
namespace {

// Input 0 or 1, or the result for -1.
Dense dense_of(const vl_op& op, int input) {
  if (op.kind == VL_MATMUL) {
    const vl_tensor& tensor = input < 0 ? op.outputs[0] : op.inputs[input];
    const int inner = input == 0 && is_summed(op) ? 1 : 2;
    return {1, tensor.shape[0] * tensor.shape[3 - inner], tensor.shape[inner]};
  }
  const vl_conv& conv = op.conv;
  const bool is_x = input == (op.kind == VL_CONV_FORWARD ? 0 : op.kind == VL_CONV_DATA_GRAD ? -1 : 1);
  return {conv.batch, backend::volume(is_x ? conv.window.input : conv.window.output),
          is_x ? conv.in_channels : conv.out_channels};
}

bool takes_prologue(const vl_op& op, int input, const vl_op& loop) {
  const Dense dense = dense_of(op, input);
  if (input == 1 && !is_summed(op)) return false;
  if (op.kind == VL_MATMUL) {
    const vl_tensor& tensor = op.inputs[input];
    if (tensor.shape[0] > 1 || tensor.strides[input == 0 && is_summed(op) ? 1 : 2] != 1) return false;
  }
  // Reading two tensors in each of two gradients costs as much as storing the result once.
  const auto is_whole = [&](const vl_tensor& tensor) {
    return backend::alignment_of(tensor, dense.pixels, dense.channels) == backend::Alignment::per_element;
  };
  return can_chain(loop, dense) && std::ranges::count_if(backend::inputs(loop), is_whole) <= 1;
}

}  // namespace

bool is_summed(const vl_op& op) {
  if (op.kind != VL_MATMUL) return op.kind == VL_CONV_WEIGHT_GRAD;
  return op.input_count == 2 && op.inputs[0].strides[2] != 1 && op.inputs[1].strides[2] == 1;
}

bool takes_chain(const vl_task& task) {
  const vl_op& op = task.ops[0];
  for (int input = 0; input < 2; ++input) {
    if (task.before[input] != nullptr && !takes_prologue(op, input, *task.before[input])) return false;
  }
  return task.after == nullptr || (!is_summed(op) && can_chain(*task.after, dense_of(op, -1)));
}

Link link_of(const vl_task& task, int input) {
  return {task.ops[0].inputs[input], task.before[input], dense_of(task.ops[0], input), false};
}

Link result_link_of(const vl_task& task) {
  return {task.ops[0].outputs[0], task.after, dense_of(task.ops[0], -1), true};
}

std::optional<vl_tensor> bias_of(const vl_op& op) {
  return op.input_count > 2 ? std::optional(op.inputs[2]) : std::nullopt;
}

std::uint64_t packing_of(std::string_view form, std::span<const int64_t> numbers, std::initializer_list<int64_t> more) {
  std::string key(form);
  for (const int64_t number : numbers) key += ' ' + std::to_string(number);
  for (const int64_t number : more) key += ' ' + std::to_string(number);
  return std::hash<std::string>()(key);
}

}  // namespace volute::cpu
