#include "runtime/task.hpp"

#include <algorithm>

#include "runtime/settings.hpp"
#include "runtime/trace.hpp"

namespace volute::runtime {
namespace {

// Each axis is hashed apart, so that the processor works on all three at once.
void add_window(Hash& hash, const vl_window& window) {
  for (int i = 0; i < 3; ++i) {
    hash.add(Hash()
                 .add(window.input[i], window.kernel[i], window.stride[i], window.dilation[i], window.before[i],
                      window.after[i], window.output[i])
                 .value());
  }
}

void add_tensors(Hash& hash, const std::vector<vl_tensor>& tensors) {
  hash.add(tensors.size());
  for (const vl_tensor& tensor : tensors) {
    hash.add(tensor.dtype, tensor.rank, tensor.slot, tensor.aligned);
    for (int axis = 0; axis < tensor.rank; ++axis) hash.add(tensor.shape[axis], tensor.strides[axis]);
  }
}

}  // namespace

vl_op Op::native() const {
  vl_op op = head;
  op.inputs = inputs.data();
  op.input_count = static_cast<std::int32_t>(inputs.size());
  op.outputs = outputs.data();
  op.output_count = static_cast<std::int32_t>(outputs.size());
  op.program.instructions = code.data();
  op.program.length = static_cast<std::int32_t>(code.size());
  op.program.results = results.data();
  return op;
}

std::vector<const Op*> Task::all_ops() const {
  std::vector<const Op*> all;
  all.reserve(ops.size() + 3);
  for (const Op& op : ops) all.push_back(&op);
  for (const std::optional<Op>* loop : {&before[0], &before[1], &after}) {
    if (*loop) all.push_back(&**loop);
  }
  return all;
}

void Task::with_native(const std::function<void(const vl_task&)>& use) const {
  std::vector<vl_op> all;
  for (const Op* op : all_ops()) all.push_back(op->native());
  const vl_op* next = all.data() + ops.size();
  const auto take = [&](const std::optional<Op>& loop) { return loop ? next++ : nullptr; };
  use({.ops = all.data(),
       .op_count = static_cast<std::int32_t>(ops.size()),
       .before = {take(before[0]), take(before[1])},
       .after = take(after),
       .deterministic = static_cast<std::int32_t>(settings().deterministic),
       .allow_tf32 = static_cast<std::int32_t>(settings().allow_tf32),
       .threads = settings().threads});
}

std::vector<std::string> Task::algorithms(DeviceState& device) const {
  std::array<vl_algorithm, 32> listed;
  std::vector<std::string> names;
  with_native([&](const vl_task& task) {
    const std::int32_t count = device.api.algorithms(device.handle, &task, listed.data(), listed.size());
    for (int i = 0; i < count; ++i) names.emplace_back(listed[i].name);
  });
  return names;
}

std::uint64_t Task::fingerprint() const {
  Hash hash;
  hash.add(ops.size(), before[0].has_value(), before[1].has_value(), constant_weight);
  for (const Op* op : all_ops()) {
    add_parameters(hash, op->head);
    add_tensors(hash, op->inputs);
    add_tensors(hash, op->outputs);
    for (const auto& [opcode, dtype, operands, immediate] : op->code) {
      hash.add(opcode, dtype, operands[0], operands[1], operands[2], immediate.i);
    }
    hash.add_each(op->results);
  }
  return hash.value();
}

vl_tensor describe(const Layout& layout, DType dtype, int slot) {
  vl_tensor tensor{
      native(dtype), layout.shape.size(), {}, {}, slot, static_cast<std::int32_t>(is_aligned(layout.offset, dtype))};
  std::ranges::copy(layout.shape, tensor.shape);
  std::ranges::copy(layout.strides, tensor.strides);
  return tensor;
}

void add_parameters(Hash& hash, const vl_op& op) {
  hash.add(op.kind, op.axis, op.descending, op.program.reduce_axes, op.program.first_scalar);
  if (backend::is_conv(op.kind)) add_window(hash.add(op.conv.groups), op.conv.window);
  if (op.kind == VL_POOL || op.kind == VL_POOL_GRAD) add_window(hash.add(op.pool.mode), op.pool.window);
}

const char* name_of(vl_op_kind kind) {
  return std::array{"map",       "reduce", "matmul",      "conv_forward", "conv_data_grad", "conv_weight_grad", "pool",
                    "pool_grad", "gather", "scatter_add", "cumsum",       "argsort",        "resample"}[kind];
}

DType taps_dtype(const vl_pool& pool) { return backend::volume(pool.window.kernel) > 256 ? DType::i32 : DType::u8; }

}  // namespace volute::runtime
