// Layers that only move or resample elements.
#pragma once

#include <volute/nn/containers.hpp>
#include <volute/ops/join.hpp>
#include <volute/ops/resample.hpp>

#include <cstdint>
#include <vector>

namespace volute::nn {

/// Returns its input.
struct VOLUTE_API Identity : Lambda {
  Identity();
};

/// Merges a run of axes: by default, all but the batch's.
struct VOLUTE_API Flatten : Lambda {
  explicit Flatten(int first = 1, int last = -1);
};

/// Splits an axis into several. One size may be -1.
struct VOLUTE_API Unflatten : Lambda {
  explicit Unflatten(int axis, const Shape& sizes);
};

/// Reorders the axes.
struct VOLUTE_API Permute : Lambda {
  explicit Permute(const Ints& axes);
};

/// Adds a pair (before, after) of cells to each axis, from the last axis back.
struct VOLUTE_API Pad : Lambda {
  explicit Pad(const std::vector<std::int64_t>& amounts, PaddingMode mode = PaddingMode::constant, Scalar value = 0);
};

/// Resizes the spatial axes.
struct VOLUTE_API Upsample : Lambda {
  explicit Upsample(const InterpolateOptions& options);
};

/// [..., C * r * r, H, W] to [..., C, H * r, W * r].
struct VOLUTE_API PixelShuffle : Lambda {
  explicit PixelShuffle(std::int64_t upscale_factor);
};

/// The reverse of PixelShuffle.
struct VOLUTE_API PixelUnshuffle : Lambda {
  explicit PixelUnshuffle(std::int64_t downscale_factor);
};

}  // namespace volute::nn
