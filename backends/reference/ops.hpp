// One function for each op kind. backend.h says what each computes.
#pragma once

#include <volute/backend.h>

namespace volute::reference {

void run_program(const vl_op& op, const vl_launch& launch);
void run_matmul(const vl_op& op, const vl_launch& launch);
void run_conv_forward(const vl_op& op, const vl_launch& launch);
void run_conv_data_grad(const vl_op& op, const vl_launch& launch);
void run_conv_weight_grad(const vl_op& op, const vl_launch& launch);
void run_pool(const vl_op& op, const vl_launch& launch);
void run_pool_grad(const vl_op& op, const vl_launch& launch);
void run_gather(const vl_op& op, const vl_launch& launch);
void run_scatter_add(const vl_op& op, const vl_launch& launch);
void run_cumsum(const vl_op& op, const vl_launch& launch);
void run_argsort(const vl_op& op, const vl_launch& launch);

}  // namespace volute::reference
