// The reference backend: plain loops that accumulate in f64, against which the other backends are checked.
#include <volute/backend/plugin.hpp>
#include <volute/backend/task.hpp>

#include "ops.hpp"

namespace volute::reference {
namespace {

// Keeps a copy of the op, and of all that it points to.
class Kernel : public backend::Kernel {
 public:
  explicit Kernel(const vl_op& op)
      : op_(op), inputs_(op.inputs, op.inputs + op.input_count), outputs_(op.outputs, op.outputs + op.output_count) {
    op_.inputs = inputs_.data();
    op_.outputs = outputs_.data();
    if (op.kind != VL_MAP && op.kind != VL_REDUCE) return;
    instructions_.assign(op.program.instructions, op.program.instructions + op.program.length);
    results_.assign(op.program.results, op.program.results + op.output_count);
    op_.program.instructions = instructions_.data();
    op_.program.results = results_.data();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    switch (op_.kind) {
      case VL_MAP:
      case VL_REDUCE:
        return run_program(op_, launch);
      case VL_MATMUL:
        return run_matmul(op_, launch);
      case VL_CONV_FORWARD:
        return run_conv_forward(op_, launch);
      case VL_CONV_DATA_GRAD:
        return run_conv_data_grad(op_, launch);
      case VL_CONV_WEIGHT_GRAD:
        return run_conv_weight_grad(op_, launch);
      case VL_POOL:
        return run_pool(op_, launch);
      case VL_POOL_GRAD:
        return run_pool_grad(op_, launch);
      case VL_GATHER:
        return run_gather(op_, launch);
      case VL_SCATTER_ADD:
        return run_scatter_add(op_, launch);
      case VL_CUMSUM:
        return run_cumsum(op_, launch);
      default:
        return run_argsort(op_, launch);
    }
  }

 private:
  vl_op op_;
  std::vector<vl_tensor> inputs_;
  std::vector<vl_tensor> outputs_;
  std::vector<vl_instruction> instructions_;
  std::vector<std::int32_t> results_;
};

class Device : public backend::Device {
 public:
  static int start(const vl_host& /*host*/) { return 1; }

  explicit Device(int /*index*/) {
    describe("plain loops that accumulate in f64");
    info.is_host = 1;
    info.dlpack_type = 1;  // kDLCPU
    info.dtypes = (2U << VL_BOOL) - 1;
  }

  std::vector<std::string> algorithms(const vl_task& task) override {
    if (task.op_count > 1 || backend::is_chain(task)) return {};
    return {"loops"};
  }

  std::unique_ptr<backend::Kernel> prepare(const vl_task& task, std::string_view /*algorithm*/) override {
    return std::make_unique<Kernel>(task.ops[0]);
  }
};

}  // namespace
}  // namespace volute::reference

const vl_backend* volute_backend() { return volute::backend::table<volute::reference::Device>("reference"); }
