// New values for a parameter or buffer, which keeps its shape, dtype, device and memory layout.
#pragma once

#include <volute/cell.hpp>

#include <cstdint>

namespace volute::nn::init {

/// Any values that broadcast to the cell's shape, from any device and dtype.
VOLUTE_API void copy(const Buffer& cell, const Tensor& values);
/// One value in every element.
VOLUTE_API void constant(const Buffer& cell, double value);
/// Uniform in [low, high).
VOLUTE_API void uniform(const Buffer& cell, double low = 0, double high = 1);
/// Normal.
VOLUTE_API void normal(const Buffer& cell, double mean = 0, double deviation = 1);
/// Normal, and drawn again where it falls outside [low, high]. At least a hundredth of the draws must fall inside.
VOLUTE_API void trunc_normal(const Buffer& cell, double mean = 0, double deviation = 1, double low = -2,
                             double high = 2);

/// Glorot and Bengio's variance, gain^2 * 2 / (fan in + fan out).
VOLUTE_API void xavier_uniform(const Buffer& cell, double gain = 1);
VOLUTE_API void xavier_normal(const Buffer& cell, double gain = 1);

/// Whether a weight keeps the variance of the forward pass or that of the backward pass.
enum class Fan : std::uint8_t { in, out };

/// He's variance for a ReLU with this negative slope, 2 / ((1 + slope^2) * fan).
VOLUTE_API void kaiming_uniform(const Buffer& cell, double negative_slope = 0, Fan mode = Fan::in);
VOLUTE_API void kaiming_normal(const Buffer& cell, double negative_slope = 0, Fan mode = Fan::in);

}  // namespace volute::nn::init
