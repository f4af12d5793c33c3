#include "families.hpp"

namespace volute::cuda {

Candidates gemm_candidates(Gpu& /*gpu*/, const vl_task& /*task*/) { return {}; }

}  // namespace volute::cuda
