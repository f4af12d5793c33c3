// Sees a matmul, or a convolution with a 1x1 filter, as matrix products.
#pragma once

#include <optional>

#include "kernel.hpp"

namespace volute::cuda {

/// One factor, as [outer, depth], where `depth` is the axis that is summed over.
struct Factor {
  bool depth_major;  ///< Whether depth is the innermost axis in memory.
  int64_t pitch;     ///< The stride of the other axis.
  int64_t batch_stride = 0;
};

/// Dense y [batch, rows, columns] from input 0 as [rows, depth] and input 1 as [columns, depth].
struct Matrices {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  std::array<Factor, 2> factors;
};

std::optional<Matrices> matrices_of(const vl_op& op);

}  // namespace volute::cuda
