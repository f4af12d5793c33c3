// Pooling in 1, 2 or 3 dimensions, by the rank of x [N, C, ...]. Lists hold one number, or one for each dimension.
#pragma once

#include <volute/tensor.hpp>

namespace volute {

struct MaxPoolOptions {
  Ints stride = {};  ///< The kernel size by default.
  Ints padding = 0;  ///< At most half the kernel.
  Ints dilation = 1;
  bool ceil_mode = false;  ///< Keeps a last window that starts in the input and runs past its end.
};

/// The greatest of each window, or NaN if it holds one. Of equals, the first gets the gradient.
VOLUTE_API Tensor max_pool(const Tensor& x, const Ints& kernel_size, const MaxPoolOptions& options = {});

struct AvgPoolOptions {
  Ints stride = {};               ///< The kernel size by default.
  Ints padding = 0;               ///< At most half the kernel.
  bool ceil_mode = false;         ///< As in MaxPoolOptions.
  bool count_include_pad = true;  ///< Padding counts in the divisor.
};

/// The mean of each window.
VOLUTE_API Tensor avg_pool(const Tensor& x, const Ints& kernel_size, const AvgPoolOptions& options = {});

/// These choose the windows that give an output of the given size.
VOLUTE_API Tensor adaptive_avg_pool(const Tensor& x, const Ints& output_size);
VOLUTE_API Tensor adaptive_max_pool(const Tensor& x, const Ints& output_size);

}  // namespace volute
