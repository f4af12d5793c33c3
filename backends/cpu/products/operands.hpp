// The tensors of a convolution or matmul, and the loops that may be chained to them.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "loops/chain.hpp"

namespace volute::cpu {

/// Whether the op sums over the rows of both operands, as a weight's gradient does.
bool is_summed(const vl_op& op);

/// Whether kernels can run the task's loops, and gain by it.
bool takes_chain(const vl_task& task);

Link link_of(const vl_task& task, int input);
Link result_link_of(const vl_task& task);
std::optional<vl_tensor> bias_of(const vl_op& op);

/// A vl_kernel_info::packing.
std::uint64_t packing_of(std::string_view form, std::span<const int64_t> numbers, std::initializer_list<int64_t> more);

}  // namespace volute::cpu
