// Names a task for the profiler and the log, and counts its bytes and arithmetic.
#include <volute/backend/task.hpp>

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/kernel.hpp"

namespace volute::runtime {
namespace {

// Such as "56x56", without leading ones.
std::string sizes(std::span<const std::int64_t> values) {
  std::string result;
  for (const std::int64_t& value : values) {
    if (value != 1 || !result.empty() || &value == &values.back())
      result += text("{}{}", result.empty() ? "" : "x", value);
  }
  return result;
}

std::string sizes(const vl_tensor& tensor) { return sizes({tensor.shape, tensor.shape + tensor.rank}); }

double elements(const vl_tensor& tensor) {
  double count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis)
    count *= tensor.strides[axis] != 0 ? static_cast<double>(tensor.shape[axis]) : 1;
  return count;
}

// Such as "(sub mul maximum; 2>1)": what it computes, and how many whole tensors it reads and writes.
std::string program(const Op& op) {
  std::vector<vl_opcode> seen;
  std::string names;
  for (const vl_instruction& instruction : op.code) {
    if (instruction.opcode <= VL_CAST || std::ranges::contains(seen, instruction.opcode)) continue;
    seen.push_back(instruction.opcode);
    names += text("{}{}", names.empty() ? "" : " ", backend::opcodes[instruction.opcode].name);
  }
  const auto whole = [](const vl_tensor& tensor) {
    return tensor.slot != VL_NO_SLOT && elements(tensor) == static_cast<double>(backend::element_count(tensor));
  };
  return text("({}; {}>{})", names.empty() ? "copy" : names, std::ranges::count_if(op.inputs, whole),
              std::ranges::count_if(op.outputs, whole));
}

std::string window(const vl_window& window) {
  const bool dilated = backend::volume(window.dilation) > 1;
  return text("{} k{} s{}{}", sizes(window.input), sizes(window.kernel), sizes(window.stride),
              dilated ? " d" + sizes(window.dilation) : "");
}

std::string details(const Op& op) {
  const auto& [kind, conv, pool] = std::tie(op.head.kind, op.head.conv, op.head.pool);
  if (kind == VL_MAP || kind == VL_REDUCE) return text("{} {}", sizes(op.outputs[0]), program(op));
  if (kind == VL_MATMUL) return text("{} k{}", sizes(op.outputs[0]), op.inputs[0].shape[2]);
  if (kind == VL_POOL || kind == VL_POOL_GRAD)
    return text("n{} c{} {}", pool.batch, pool.channels, window(pool.window));
  if (kind == VL_RESAMPLE) return text("{} from {}", sizes(op.outputs[0]), sizes(op.inputs[0]));
  if (!backend::is_conv(kind)) return text("{} along {}", sizes(op.outputs[0]), op.head.axis);
  return text("n{} c{}>{} g{} {}", conv.batch, conv.in_channels, conv.out_channels, conv.groups, window(conv.window));
}

}  // namespace

Work::Work(const Task& task) {
  const Op& op = task.ops[0];
  const vl_dtype dtype = (op.inputs.empty() || op.head.kind == VL_MAP ? op.outputs : op.inputs)[0].dtype;
  name = text("{} {} {}", name_of(op.head.kind), static_cast<DType>(dtype), details(op));
  if (task.ops.size() > 1) name += text(" and {} more", task.ops.size() - 1);
  for (int i = 0; i < 2; ++i) name += task.before[i] ? text(" before{}{}", i, program(*task.before[i])) : "";
  if (task.after) name += " after" + program(*task.after);

  for (const Op* part : task.all_ops()) {
    for (const auto* tensors : {&part->inputs, &part->outputs}) {
      for (const vl_tensor& tensor : *tensors) {
        if (tensor.slot != VL_NO_SLOT) bytes += elements(tensor) * static_cast<double>(backend::size_of(tensor.dtype));
      }
    }
  }
  const vl_conv& conv = op.head.conv;
  if (op.head.kind == VL_MATMUL) flops = 2 * elements(op.outputs[0]) * static_cast<double>(op.inputs[0].shape[2]);
  if (backend::is_conv(op.head.kind)) {
    const std::int64_t taps = backend::volume(conv.window.kernel) * (conv.in_channels / conv.groups);
    flops = 2 * static_cast<double>(conv.batch * backend::volume(conv.window.output) * conv.out_channels) *
            static_cast<double>(taps);
  }
  on_matrix_units = backend::size_of(dtype) == 2 && (op.head.kind == VL_MATMUL || conv.path != VL_DEPTHWISE);
}

double Work::floor_seconds(const vl_device_info& device) const {
  const auto time = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  return std::max(time(bytes, device.bytes_per_second),
                  time(flops, on_matrix_units ? device.half_flops : device.f32_flops));
}

}  // namespace volute::runtime
