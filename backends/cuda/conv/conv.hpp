// Own kernels for depthwise and grouped convolution.
#pragma once

#include "kernel.hpp"

namespace volute::cuda::conv {

/// The candidates for a convolution task whose path is depthwise or grouped. They are listed before cuDNN's.
inline Candidates candidates(Gpu& /*gpu*/, const vl_task& /*task*/) { return {}; }

}  // namespace volute::cuda::conv
