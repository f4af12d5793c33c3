#include "loops/nest.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace volute::cuda {

std::vector<vl_tensor> tensors_of(const vl_op& op) {
  std::vector<vl_tensor> tensors(op.inputs, op.inputs + op.input_count);
  tensors.insert(tensors.end(), op.outputs, op.outputs + op.output_count);
  return tensors;
}

int64_t count_along(const vl_tensor& tensor, std::uint32_t axes) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= (axes >> axis & 1U) != 0 ? tensor.shape[axis] : 1;
  return count;
}

bool packs(const vl_tensor& tensor, int lanes) {
  const int inner = tensor.rank - 1;
  return tensor.slot != VL_NO_SLOT && tensor.aligned != 0 && tensor.strides[inner] == 1 &&
         tensor.shape[inner] % lanes == 0 &&
         std::all_of(tensor.strides, tensor.strides + inner, [&](int64_t stride) { return stride % lanes == 0; });
}

Nest::Nest(const vl_op& op, std::uint32_t looped_axes, int lanes) {
  vl_tensor groups = op.outputs[0];
  const int rank = groups.rank;
  groups.shape[rank - 1] /= lanes;
  fixed_count = count_along(groups, ~looped_axes);
  looped_count = count_along(groups, looped_axes);
  operands.add(op);
  sizes = {static_cast<std::uint64_t>(fixed_count), static_cast<std::uint64_t>(looped_count),
           static_cast<std::uint64_t>(count_along(op.outputs[0], looped_axes))};
  sizes.insert(sizes.end(), groups.shape, groups.shape + rank);

  // Tensors with equal strides share their address arithmetic.
  std::vector<std::vector<int64_t>> patterns;
  std::vector<std::string> descriptions;
  std::vector<bool> varying;
  for (const vl_tensor& tensor : tensors_of(op)) {
    const std::vector strides(tensor.strides, tensor.strides + rank);
    const auto pattern = std::ranges::find(patterns, strides) - patterns.begin();
    if (pattern == std::ssize(patterns)) {
      patterns.push_back(strides);
      sizes.insert(sizes.end(), strides.begin(), strides.end());
    }
    std::uint32_t moves = 0;
    for (int axis = 0; axis < rank; ++axis) moves |= backend::varies_along(tensor, 1U << axis) ? 1U << axis : 0;
    descriptions.push_back(fmt::format("{{{}, {}, {}}}", pattern, moves, packs(tensor, lanes)));
    varying.push_back((moves & looped_axes) != 0 || (op.kind == VL_MAP && std::ssize(varying) >= op.input_count));
  }
  const bool wide = backend::element_count(op.outputs[0]) >= int64_t{1} << 31;
  code = fmt::format(
      "{}{}using Index = {};\nconstexpr int rank = {}, looped_axes = {}, lane_count = {}, pattern_count = {};\n"
      "constexpr struct {{ int pattern, moves; bool packs; }} tensors[] = {{{}}};",
      operands.declaration(), generate(op, "Program", varying), wide ? "u64" : "u32", rank, looped_axes, lanes,
      patterns.size(), fmt::join(descriptions, ", "));
}

}  // namespace volute::cuda
