#include "gemm/problem.hpp"

#include <algorithm>
#include <bit>

#include "codegen/chain.hpp"
#include "matrices.hpp"

namespace volute::cuda::gemm {
namespace {

// The chunks that cover so many elements: a power of two, from 2 up to `most`.
int chunks_for(int64_t elements, int most) {
  return std::clamp<int>(std::bit_ceil<std::uint64_t>(ceil_div(elements, chunk)), 2, most);
}

// A convolution whose rows are gathered. A strided data gradient would mostly gather zeros.
std::optional<Matrices> windows_of(const vl_op& op, Problem& problem) {
  const vl_conv& conv = op.conv;
  const vl_window& window = conv.window;
  const bool backward = op.kind == VL_CONV_DATA_GRAD;
  if (op.kind == VL_CONV_WEIGHT_GRAD || conv.groups != 1 || (backward && backend::volume(window.stride) > 1)) return {};
  if (window.kernel[0] + window.kernel[1] + window.kernel[2] > 31) return {};
  const int64_t source = backward ? conv.out_channels : conv.in_channels;
  const int64_t target = backward ? conv.in_channels : conv.out_channels;
  if (source % chunk != 0) return {};

  Tiling& tiling = problem.tiling;
  tiling.channels = static_cast<int>(source);
  for (int axis = 0; axis < 3; ++axis) {
    if (std::max({window.stride[axis], window.dilation[axis], window.before[axis]}) >= 1 << 20) return {};
    tiling.axes[axis] = {static_cast<int>(window.kernel[axis]), static_cast<int>(window.stride[axis]),
                         static_cast<int>(window.dilation[axis]), static_cast<int>(window.before[axis]),
                         backward ? 1 : 0};
    problem.sizes.source[axis] = static_cast<int>(backward ? window.output[axis] : window.input[axis]);
    problem.sizes.target[axis] = static_cast<int>(backward ? window.input[axis] : window.output[axis]);
    const bool idle = window.input[axis] * window.output[axis] * window.kernel[axis] == 1 && window.before[axis] == 0;
    if (idle && tiling.first_axis == axis) ++tiling.first_axis;
  }
  const int64_t depth = source * backend::volume(window.kernel);
  return Matrices{1,
                  conv.batch * backend::volume(backward ? window.input : window.output),
                  target,
                  depth,
                  {{{true, source}, {!backward, backward ? target : depth}}}};
}

// The loop must work in place on a copy of one tensor. It runs again for each column of tiles, so it must be cheap
// where there are several.
bool suits_stage(const vl_op& loop, const vl_tensor& tensor, int64_t channels, int64_t repeats) {
  const int64_t pixels = backend::element_count(tensor) / tensor.shape[0] / channels;
  int whole = 0;
  for (const vl_tensor& input : backend::inputs(loop)) {
    if (backend::alignment_of(input, pixels, channels) != backend::Alignment::per_element) continue;
    if (input.dtype != tensor.dtype || input.slot == VL_NO_SLOT) return false;
    ++whole;
  }
  const auto has = [&](vl_opcode first, vl_opcode last) {
    return std::ranges::any_of(backend::instructions(loop),
                               [&](const vl_instruction& step) { return step.opcode >= first && step.opcode <= last; });
  };
  return whole == 1 && !has(VL_SQRT, VL_ERF) && repeats <= (has(VL_SIGMOID, VL_ATAN2) ? 1 : 2);
}

}  // namespace

std::optional<Problem> Problem::of(const vl_task& task) {
  const vl_op& op = task.ops[0];
  if (backend::size_of(op.outputs[0].dtype) != 2 || !Chain::accepts(task)) return {};
  Problem problem{};
  std::optional<Matrices> matrices = matrices_of(op);
  if (!matrices) matrices = windows_of(op, problem);
  if (!matrices || matrices->batch != 1 || matrices->columns % chunk != 0) return {};

  // Offsets have 32 bits.
  const auto fits = [](const vl_tensor& tensor) {
    return (tensor.aligned != 0 || tensor.slot == VL_NO_SLOT) && backend::element_count(tensor) < INT32_MAX - 4096;
  };
  if (!std::ranges::all_of(backend::inputs(op), fits) || !fits(op.outputs[0])) return {};

  const std::array outer{matrices->rows, matrices->columns};
  Tiling& tiling = problem.tiling;
  Sizes& sizes = problem.sizes;
  for (int i = 0; i < 2; ++i) {
    const Factor& factor = matrices->factors[i];
    const int64_t inner = factor.depth_major ? matrices->depth : outer[i];
    const int64_t lines = factor.depth_major ? outer[i] : matrices->depth;
    if (inner % chunk != 0 || factor.pitch % chunk != 0 || factor.pitch < 0 || lines * factor.pitch > INT32_MAX)
      return {};
    if (task.before[i] != nullptr) {
      const bool is_weight = i == 1 && matrices->factors[0].depth_major;
      if (tiling.channels != 0 || is_weight ||
          !suits_stage(*task.before[i], op.inputs[i], inner, ceil_div(outer[1 - i], 128)))
        return {};
    }
    (i == 0 ? tiling.a : tiling.b) = Layout{factor.depth_major ? 1 : 0, chunks_for(inner, 8)};
    sizes.pitches[i] = static_cast<int>(factor.pitch);
    sizes.sample_rows[i] = static_cast<int>(std::max<int64_t>(lines / op.inputs[i].shape[0], 1));
  }
  tiling.depth = chunks_for(matrices->depth, 8) * chunk;
  tiling.out_chunks = chunks_for(matrices->columns, 16);
  tiling.biased = op.input_count > 2 ? 1 : 0;
  sizes.m = static_cast<int>(matrices->rows);
  sizes.n = static_cast<int>(matrices->columns);
  sizes.k = static_cast<int>(matrices->depth);
  sizes.sample_rows[2] = static_cast<int>(matrices->rows / op.outputs[0].shape[0]);
  return problem;
}

}  // namespace volute::cuda::gemm
