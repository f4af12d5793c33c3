// Launches ops/resample.cu.
#include <algorithm>

#include "families.hpp"

namespace volute::cuda {
namespace {

class Resample final : public Kernel {
 public:
  Resample(Gpu& gpu, const vl_task& task) : channels_(static_cast<int>(task.ops[0].outputs[0].shape[4])) {
    const vl_op& op = task.ops[0];
    const vl_tensor& x = op.inputs[0];
    const vl_tensor& y = op.outputs[0];
    slots_ = {x.slot, op.inputs[1].slot, op.inputs[2].slot, y.slot};
    sizes_ = {x.shape[1], x.shape[2], x.shape[3], y.shape[1], y.shape[2], y.shape[3]};
    const int lanes = std::min(channels_ & -channels_, static_cast<int>(16 / backend::size_of(y.dtype)));
    packs_ = backend::element_count(y) / lanes;
    function_ = gpu.function(Source("ops/resample.cu")
                                 .type("T", y.dtype)
                                 .type("Index", packs_ < 1 << 30 ? VL_I32 : VL_I64)
                                 .constant("V", lanes),
                             "resample");
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    queue.launch(function_, {.blocks = {ceil_div(packs_, 256)}}, address(launch, slots_[0]), address(launch, slots_[1]),
                 address(launch, slots_[2]), address(launch, slots_[3]), sizes_, packs_, channels_);
  }

 private:
  int channels_;
  std::array<std::int32_t, 4> slots_;
  std::array<int64_t, 6> sizes_;
  int64_t packs_;
  CUfunction function_;
};

}  // namespace

Candidates resample_candidates(Gpu& gpu, const vl_task& task) { return {candidate<Resample>("resample", gpu, task)}; }

}  // namespace volute::cuda
