// Pooling of [N, C, ...], or of one sample [C, ...], in D dimensions. Lists hold one number, or one for each.
#pragma once

#include <volute/nn/containers.hpp>
#include <volute/ops/pool.hpp>

namespace volute::nn {

/// Any of the pooling layers.
class VOLUTE_API Pool : public Lambda {
 protected:
  Pool(int dimensions, const Ints& kernel_size, const MaxPoolOptions& options);
  Pool(int dimensions, const Ints& kernel_size, const AvgPoolOptions& options);
  Pool(int dimensions, const Ints& output_size, Tensor (*adaptive_pool)(const Tensor&, const Ints&));
};

/// The greatest of each window.
template <int D>
struct MaxPool : Pool {
  explicit MaxPool(const Ints& kernel_size, const MaxPoolOptions& options = {}) : Pool(D, kernel_size, options) {}
};
using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

/// The mean of each window.
template <int D>
struct AvgPool : Pool {
  explicit AvgPool(const Ints& kernel_size, const AvgPoolOptions& options = {}) : Pool(D, kernel_size, options) {}
};
using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

/// MaxPool with the windows that give an output of this size.
template <int D>
struct AdaptiveMaxPool : Pool {
  explicit AdaptiveMaxPool(const Ints& output_size) : Pool(D, output_size, adaptive_max_pool) {}
};
using AdaptiveMaxPool1d = AdaptiveMaxPool<1>;
using AdaptiveMaxPool2d = AdaptiveMaxPool<2>;
using AdaptiveMaxPool3d = AdaptiveMaxPool<3>;

/// AvgPool with the windows that give an output of this size.
template <int D>
struct AdaptiveAvgPool : Pool {
  explicit AdaptiveAvgPool(const Ints& output_size) : Pool(D, output_size, adaptive_avg_pool) {}
};
using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

}  // namespace volute::nn
