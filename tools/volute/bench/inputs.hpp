#pragma once

#include <volute/ops/random.hpp>

namespace volute::cli {

/// Normal values of shape [N, C, ...], with channels innermost in memory as they are between layers.
inline Tensor randn_channels_last(Shape shape, const TensorOptions& options) {
  Ints axes{0, shape.size() - 1};
  for (int axis = 1; axis + 1 < shape.size(); ++axis) axes.push_back(axis);
  const std::int64_t channels = shape[1];
  shape.erase(1);
  shape.push_back(channels);
  return randn(shape, options).permute(axes);
}

}  // namespace volute::cli
