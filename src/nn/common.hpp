// What modules and optimizers share.
#pragma once

#include <volute/autograd.hpp>
#include <volute/nn/module.hpp>

#include "core/fail.hpp"

namespace volute::nn {

/// Such as "Conv2d".
std::string type_name(const Module& module);
/// The cells of a state_dict. A tied one appears under each of its names.
std::vector<Named<Buffer>> saved_cells(const Module& module);

/// Values with the shape, dtype, device and memory layout of `model`.
Tensor conformed(const Tensor& values, const Tensor& model);
/// Assigns all or, if computing a value fails, none.
void assign_all(const std::vector<std::pair<Buffer, Tensor>>& values);
/// What Module::load_state_dict does, for any cells.
LoadReport load_cells(const std::vector<Named<Buffer>>& cells, const TensorMap& state, bool strict);

/// Uniform within ±1 / sqrt(fan), as PyTorch starts most weights and biases. Filters are channels-last.
Parameter uniform_parameter(const Shape& shape, std::int64_t fan, DType dtype, const Device& device);
/// Calls a function of [N, C, ...] on x, which may be one sample [C, ...].
Tensor batched(const char* op, int dimensions, const Tensor& x, const std::function<Tensor(const Tensor&)>& function);

}  // namespace volute::nn
