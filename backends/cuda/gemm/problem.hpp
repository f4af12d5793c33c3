// Which tasks Hopper's product kernel takes, and as what.
#pragma once

#include <optional>

#include "gemm/tiling.cuh"
#include "kernel.hpp"

namespace volute::cuda::gemm {

/// The tiling has all but the tile's shape, and the sizes all but the grid.
struct Problem {
  Tiling tiling;
  Sizes sizes;

  static std::optional<Problem> of(const vl_task& task);
};

}  // namespace volute::cuda::gemm
