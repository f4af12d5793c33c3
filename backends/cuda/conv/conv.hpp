// Own kernels for depthwise and grouped convolution.
#pragma once

#include "kernel.hpp"

namespace volute::cuda::conv {

/// The candidates for a convolution task, with or without loops around it.
Candidates candidates(Gpu& gpu, const vl_task& task);

}  // namespace volute::cuda::conv
