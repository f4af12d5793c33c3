// The backend's kernels. Each function throws Unsupported for a task that it cannot do.
#pragma once

#include <volute/backend/plugin.hpp>
#include <volute/backend/task.hpp>

#include <memory>

namespace volute::cpu {

using KernelPointer = std::unique_ptr<backend::Kernel>;

KernelPointer map_kernel(const vl_task& task);
KernelPointer reduce_kernel(const vl_task& task);
/// False where the parts of a fused reduce are faster, or where it needs too many ports.
bool suits_reduce(const vl_op& op);
/// Pooling, its gradient, and resampling.
KernelPointer pool_kernel(const vl_task& task);
/// Gather, scatter-add, cumulative sum and sort.
KernelPointer line_kernel(const vl_task& task);

KernelPointer matmul_kernel(const vl_task& task);
/// A convolution as matrix products over blocks of unfolded input.
KernelPointer unfolding_kernel(const vl_task& task);
/// A convolution with a channel in each lane, for depthwise and narrow groups.
KernelPointer lanes_kernel(const vl_task& task);
/// The same, with jobs that fit the first cache rather than the second.
KernelPointer small_lanes_kernel(const vl_task& task);
bool suits_lanes(const vl_conv& conv);
/// A convolution onto a few channels, with a pixel in each lane.
KernelPointer planar_kernel(const vl_task& task);
bool suits_planar(const vl_op& op);
KernelPointer winograd_kernel(const vl_task& task);
bool suits_winograd(const vl_conv& conv);

KernelPointer onednn_kernel(const vl_task& task);
/// False for the convolutions that oneDNN gets wrong.
bool suits_onednn(const vl_op& op);

}  // namespace volute::cpu
