// The families of algorithms. Each lists its candidates for a task of its kinds, or none.
#pragma once

#include <utility>

#include "kernel.hpp"

namespace volute::cuda {

Candidates loop_candidates(Gpu& gpu, const vl_task& task);
Candidates batch_candidates(Gpu& gpu, const vl_task& task);
Candidates pool_candidates(Gpu& gpu, const vl_task& task);
Candidates resample_candidates(Gpu& gpu, const vl_task& task);
Candidates line_candidates(Gpu& gpu, const vl_task& task);
/// Hopper's tensor cores for 16-bit matmul and no-group convolution, with loops around them.
Candidates gemm_candidates(Gpu& gpu, const vl_task& task);
/// Matmul, and convolution with a 1x1 filter.
Candidates cublas_candidates(Gpu& gpu, const vl_task& task);
Candidates cudnn_candidates(Gpu& gpu, const vl_task& task);
/// Those two.
Candidates vendor_candidates(Gpu& gpu, const vl_task& task);
/// The vendor's kernels for a chain's op, each followed by a kernel for its loop.
Candidates unchained_candidates(Gpu& gpu, const vl_task& task);
/// Plain loops that take every convolution.
std::unique_ptr<Kernel> make_direct_conv(Gpu& gpu, const vl_task& task);

/// `product`, followed by a map that adds the op's bias to its output.
std::unique_ptr<Kernel> then_add_bias(Gpu& gpu, const vl_op& op, std::unique_ptr<Kernel> product);

/// The candidate that constructs a K from the GPU, the task and copies of the arguments.
template <class K, class... Arguments>
Candidate candidate(std::string name, Gpu& gpu, const vl_task& task, Arguments... arguments) {
  return {std::move(name), [&gpu, &task, arguments...] { return std::make_unique<K>(gpu, task, arguments...); }};
}

}  // namespace volute::cuda
