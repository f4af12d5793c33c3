// How the axes and tensors of a map or reduce look to a kernel. loops/nest.cuh is the other side.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/program.hpp"
#include "kernel.hpp"

namespace volute::cuda {

/// The op's inputs, then its outputs.
std::vector<vl_tensor> tensors_of(const vl_op& op);

/// The product of the sizes of the axes whose bits are set.
int64_t count_along(const vl_tensor& tensor, std::uint32_t axes);

/// Whether `lanes` neighbours along the innermost axis can move in one access.
bool packs(const vl_tensor& tensor, int lanes);

/// A thread stays at one place along the fixed axes and moves along the looped ones, `lanes` elements at a time. The
/// code depends on which strides are zero or equal, but on no size.
struct Nest {
  Nest(const vl_op& op, std::uint32_t looped_axes, int lanes);

  /// The kernel `file`, after the definitions of `Operands`, `Program` and the constants that nest.cuh needs.
  [[nodiscard]] Source source(const char* file) const { return Source(file).code(code); }

  int64_t fixed_count;  ///< Both count groups of lanes.
  int64_t looped_count;
  OperandTable operands;
  Words sizes;  ///< The kernel's `Sizes` argument.
  std::string code;
};

}  // namespace volute::cuda
