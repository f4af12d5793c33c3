// Launches ops/direct.cu.
#include "families.hpp"

namespace volute::cuda {
namespace {

class Direct final : public Kernel {
 public:
  Direct(Gpu& gpu, const vl_op& op)
      : conv_(op.conv),
        slots_{op.inputs[0].slot, op.inputs[1].slot, op.input_count > 2 ? op.inputs[2].slot : VL_NO_SLOT,
               op.outputs[0].slot},
        count_(backend::element_count(op.outputs[0])),
        function_(gpu.function(
            Source("ops/direct.cu").type("T", op.outputs[0].dtype).constant("pass", op.kind - VL_CONV_FORWARD),
            "direct")) {}

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    queue.launch(function_, {.blocks = {ceil_div(count_, 256)}}, conv_, address(launch, slots_[0]),
                 address(launch, slots_[1]), address(launch, slots_[2]), address(launch, slots_[3]), count_);
  }

 private:
  vl_conv conv_;
  std::array<std::int32_t, 4> slots_;
  int64_t count_;
  CUfunction function_;
};

}  // namespace

std::unique_ptr<Kernel> make_direct_conv(Gpu& gpu, const vl_task& task) {
  return std::make_unique<Direct>(gpu, task.ops[0]);
}

}  // namespace volute::cuda
