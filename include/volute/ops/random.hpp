// Random numbers. One generator serves the process, and a seed gives the same numbers on every backend.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>

namespace volute {

/// Restarts the generator.
VOLUTE_API void seed(std::uint64_t value);

/// Uniform in [0, 1).
VOLUTE_API Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Normal, with mean 0 and variance 1.
VOLUTE_API Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// These have the shape, dtype, device and memory order of x.
VOLUTE_API Tensor rand_like(const Tensor& x);
VOLUTE_API Tensor randn_like(const Tensor& x);

/// Integers in [low, high), in i64 by default. The range may hold up to 2^53 of them.
VOLUTE_API Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options = {});
/// The integers below `count` in random order, in i64 by default.
VOLUTE_API Tensor randperm(std::int64_t count, const TensorOptions& options = {});
/// 1 with each element's probability, and otherwise 0, in the same dtype.
VOLUTE_API Tensor bernoulli(const Tensor& probability);

/// In training, zeroes each element with probability p and scales the others by 1 / (1 - p).
VOLUTE_API Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
/// The same for whole channels of [N, C, ...], as PyTorch's dropout1d, dropout2d and dropout3d.
VOLUTE_API Tensor channel_dropout(const Tensor& x, double p = 0.5, bool training = true);
/// The same for whole samples of [N, ...], as torchvision's "row" mode.
VOLUTE_API Tensor stochastic_depth(const Tensor& x, double p, bool training = true);

}  // namespace volute
