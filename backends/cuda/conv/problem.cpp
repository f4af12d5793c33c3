#include <span>
#include <utility>

#include "conv/plan.hpp"

namespace volute::cuda::conv {
namespace {

using backend::Alignment;

int instructions_for(const vl_instruction& instruction) {
  const vl_opcode opcode = instruction.opcode;
  const int rounding = backend::size_of(instruction.dtype) == 2 ? 1 : 0;
  if (opcode == VL_SIGMOID || opcode == VL_VARIANCE) return 4 + rounding;
  return (opcode >= VL_SQRT && opcode <= VL_ATAN2) || opcode == VL_DIV ? 16 : 1 + rounding;
}

LoopCost cost_of(const vl_op* loop, int64_t pixels, int64_t channels) {
  LoopCost cost;
  if (loop == nullptr) return cost;
  std::vector<bool> varies;
  std::vector<bool> held(loop->program.length);
  for (const vl_instruction& instruction : backend::instructions(*loop)) {
    const auto operands = backend::operands(instruction);
    bool changes = std::ranges::any_of(operands, [&](int operand) { return varies[operand]; });
    if (instruction.opcode == VL_LOAD) {
      const vl_tensor& tensor = loop->inputs[instruction.immediate.i];
      const Alignment alignment = backend::alignment_of(tensor, pixels, channels);
      changes = alignment != Alignment::uniform && alignment != Alignment::per_channel;
      if (alignment == Alignment::per_element && tensor.slot != VL_NO_SLOT)
        cost.bytes += backend::size_of(tensor.dtype);
    }
    const bool reduces = backend::is_reduction(instruction.opcode);
    varies.push_back(changes && !reduces);
    if (!changes) continue;
    cost.instructions += instructions_for(instruction);
    cost.registers += instruction.opcode == VL_VARIANCE ? 2 : reduces ? 1 : 0;
    for (const int operand : operands) {
      const vl_opcode opcode = loop->program.instructions[operand].opcode;
      held[operand] = !varies[operand] && opcode != VL_CONSTANT && opcode != VL_SCALAR;
    }
  }
  cost.registers += static_cast<int>(std::ranges::count(held, true));
  return cost;
}

bool small_enough(const vl_conv& conv) {
  constexpr int64_t limit = int64_t{1} << 30;
  const vl_window& window = conv.window;
  auto places = static_cast<double>(conv.batch);
  for (int axis = 0; axis < 3; ++axis) {
    // Each phase of a dilation gets tiles, however small the image is.
    places *= static_cast<double>(std::max(window.input[axis], window.output[axis]) + window.dilation[axis] - 1);
    const int64_t reach = window.kernel[axis] * window.dilation[axis];
    if (std::max({reach, window.stride[axis], window.before[axis]}) >= int64_t{1} << 20) return false;
  }
  return places < limit &&
         conv.in_channels / conv.groups * conv.out_channels * backend::volume(window.kernel) < limit / 64;
}

Image image_of(std::span<const int64_t, 3> sizes) {
  return {{static_cast<int>(sizes[0]), static_cast<int>(sizes[1]), static_cast<int>(sizes[2])},
          static_cast<int>(backend::volume(sizes))};
}

// Merges the batch and the leading axes that the filter leaves alone, so that tiles and bands can cross them.
void fold_batch(Problem& problem) {
  Geometry& geometry = problem.geometry;
  for (int axis = 0; axis < (problem.depthwise() ? 2 : 3); ++axis) {
    const Axis& along = problem.filter.axes[axis];
    if (along.taps != 1 || along.stride != 1 || geometry.source.sizes[axis] != geometry.target.sizes[axis]) return;
    geometry.source.sizes[axis] *= std::exchange(axis == 0 ? geometry.batch : geometry.source.sizes[axis - 1], 1);
    std::copy_n(geometry.source.sizes, axis + 1, geometry.target.sizes);
  }
}

}  // namespace

std::optional<Problem> Problem::of(const vl_task& task, const Properties& gpu) {
  const vl_op& op = task.ops[0];
  const vl_conv& conv = op.conv;
  const vl_window& window = conv.window;
  if (!small_enough(conv)) return {};

  Problem problem{};
  Filter& filter = problem.filter;
  Geometry& geometry = problem.geometry;
  for (int axis = 0; axis < 3; ++axis) {
    filter.axes[axis] = {.taps = static_cast<int>(window.kernel[axis]),
                         .stride = static_cast<int>(window.stride[axis]),
                         .dilation = window.kernel[axis] == 1 ? 1 : static_cast<int>(window.dilation[axis]),
                         .padding = static_cast<int>(window.before[axis]),
                         .transposed = op.kind == VL_CONV_DATA_GRAD ? 1 : 0};
  }
  filter.groups = static_cast<int>(conv.groups);
  filter.source_width = static_cast<int>(conv.in_channels / conv.groups);
  filter.target_width = static_cast<int>(conv.out_channels / conv.groups);
  filter.element_bytes = static_cast<int>(backend::size_of(op.outputs[0].dtype));
  filter.biased = op.input_count == 3 ? 1 : 0;
  filter.gradient = op.kind == VL_CONV_WEIGHT_GRAD ? 1 : 0;
  geometry = {static_cast<int>(conv.batch), image_of(window.input), image_of(window.output), 0};
  if (filter.transposed()) {
    std::swap(filter.source_width, filter.target_width);
    std::swap(geometry.source, geometry.target);
  }
  problem.source_loop =
      cost_of(task.before[filter.gradient], geometry.source.sample_pixels, conv.groups * filter.source_width);
  problem.target_loop = cost_of(filter.gradient != 0 ? task.before[0] : task.after, geometry.target.sample_pixels,
                                conv.groups * filter.target_width);
  problem.gpu = gpu;
  fold_batch(problem);
  return problem;
}

double Problem::memory_cycles() const {
  const auto elements = [&](const Image& image, int width) {
    return 1.0 * geometry.batch * image.sizes[0] * image.sizes[1] * image.sizes[2] * filter.groups * width;
  };
  const double bytes = elements(geometry.source, filter.source_width) * source_bytes() +
                       elements(geometry.target, filter.target_width) * target_bytes();
  return bytes / memory_rate / gpu.multiprocessors;
}

}  // namespace volute::cuda::conv
