// Which families a task goes to, and in what order.
#include <iterator>

#include "conv/conv.hpp"
#include "families.hpp"

namespace volute::cuda {
namespace {

Candidates joined(Candidates first, Candidates second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

Candidates product_candidates(Gpu& gpu, const vl_task& task) {
  const vl_op& op = task.ops[0];
  const bool is_conv = backend::is_conv(op.kind);
  const bool is_chain = backend::is_chain(task);
  if (is_conv && op.conv.groups > 1) {
    // cuDNN is never close on depthwise, and timing it takes seconds.
    const Candidates own = conv::candidates(gpu, task);
    const bool alone = is_chain || (op.conv.path == VL_DEPTHWISE && !own.empty());
    return alone ? own : joined(own, vendor_candidates(gpu, task));
  }

  // The kernels for narrow groups also suit stems, and other filters over few channels.
  const Candidates dense = gemm_candidates(gpu, task);
  const int64_t channels = std::min(op.conv.in_channels, op.conv.out_channels);
  const bool is_narrow = is_conv && (channels < 8 || (channels <= 32 && backend::volume(op.conv.window.kernel) > 1));
  const Candidates own = is_narrow ? joined(dense, conv::candidates(gpu, task)) : dense;
  if (is_chain) return own.empty() ? own : joined(own, unchained_candidates(gpu, task));
  const Candidates vendor = vendor_candidates(gpu, task);
  if (is_conv && vendor.empty()) return conv::candidates(gpu, task);
  return channels < 8 && is_conv ? joined(own, vendor) : joined(vendor, own);
}

}  // namespace

Candidates vendor_candidates(Gpu& gpu, const vl_task& task) {
  return joined(cublas_candidates(gpu, task),
                backend::is_conv(task.ops[0].kind) ? cudnn_candidates(gpu, task) : Candidates());
}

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
    case VL_RESAMPLE:
      return resample_candidates(gpu, task);
    default:
      return line_candidates(gpu, task);
  }
}

}  // namespace volute::cuda
