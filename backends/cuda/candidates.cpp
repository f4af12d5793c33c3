// Which families a task goes to, and in what order.
#include <iterator>

#include "conv/conv.hpp"
#include "families.hpp"

namespace volute::cuda {
namespace {

Candidates product_candidates(Gpu& gpu, const vl_task& task) {
  const bool is_conv = backend::is_conv(task.ops[0].kind);
  Candidates all;
  const auto add = [&](Candidates family) { std::ranges::move(family, std::back_inserter(all)); };
  if (is_conv) add(conv::candidates(gpu, task));
  add(gemm_candidates(gpu, task));
  if (backend::is_chain(task)) return all;
  add(cublas_candidates(gpu, task));
  if (is_conv) add(cudnn_candidates(gpu, task));
  return all;
}

}  // namespace

Candidates candidates(Gpu& gpu, const vl_task& task) {
  switch (task.ops[0].kind) {
    case VL_MAP:
    case VL_REDUCE:
      return task.op_count > 1 ? batch_candidates(gpu, task) : loop_candidates(gpu, task);
    case VL_MATMUL:
    case VL_CONV_FORWARD:
    case VL_CONV_DATA_GRAD:
    case VL_CONV_WEIGHT_GRAD:
      return product_candidates(gpu, task);
    case VL_POOL:
    case VL_POOL_GRAD:
      return pool_candidates(gpu, task);
    default:
      return line_candidates(gpu, task);
  }
}

}  // namespace volute::cuda
