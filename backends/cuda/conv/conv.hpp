// Own kernels for depthwise and grouped convolution, which also serve layers with few channels.
#pragma once

#include "kernel.hpp"

namespace volute::cuda::conv {

/// The candidates for a convolution task, with or without loops around it.
Candidates candidates(Gpu& gpu, const vl_task& task);

}  // namespace volute::cuda::conv
