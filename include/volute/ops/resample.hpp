// Resizing and warping the spatial axes of x [N, C, ...].
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <vector>

namespace volute {

/// `linear` stands for PyTorch's linear, bilinear and trilinear, by the rank of x.
enum class Interpolation : std::uint8_t { nearest, linear };

/// Give a size or a scale factor: one for all dimensions, or one for each.
struct InterpolateOptions {
  Ints size = {};
  std::vector<double> scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  ///< Lines up the centres of the corner cells rather than their edges. Linear only.
};

/// Resizes 1, 2 or 3 dimensions.
VOLUTE_API Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

/// What grid_sample finds outside its input.
enum class GridPadding : std::uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;  ///< -1 and 1 are the centres of the corner cells rather than their edges.
};

/// Reads x at the points of grid [N, H, W, 2] or [N, D, H, W, 3]. A point is (x, y) or (x, y, z), each in [-1, 1].
VOLUTE_API Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// [..., C * r * r, H, W] to [..., C, H * r, W * r], and back.
VOLUTE_API Tensor pixel_shuffle(const Tensor& x, std::int64_t upscale_factor);
VOLUTE_API Tensor pixel_unshuffle(const Tensor& x, std::int64_t downscale_factor);

}  // namespace volute
