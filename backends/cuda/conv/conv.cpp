#include "conv/conv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "codegen/chain.hpp"
#include "conv/plan.hpp"

namespace volute::cuda::conv {
namespace {

Source source_of(const vl_task& task, const Chain& chain, const Plan& plan) {
  const char* pass = task.ops[0].kind == VL_CONV_WEIGHT_GRAD ? "_gradient" : "";
  Source source(fmt::format("conv/{}{}.cu", plan.family, pass));
  source.type("T", task.ops[0].outputs[0].dtype).code(chain.code());
  return source.code(fmt::format("#include \"conv/{}\"\nconstexpr volute::cuda::conv::{} tiling = {{{}}};", plan.layout,
                                 plan.type, fmt::join(plan.tiling, ", ")));
}

// Up to three launches: one rearranges the weights, one convolves, and one adds up what the blocks have summed.
class Convolution final : public Kernel {
 public:
  Convolution(Gpu& gpu, const vl_task& task, const Problem& problem, const Plan& plan)
      : chain_(gpu, task), filter_(problem.filter), geometry_(problem.geometry) {
    const Source source = source_of(task, chain_, plan);
    convolve_ = gpu.function(source, "convolve");
    const int scratch = chain_.scratch_bytes(plan.threads, plan.lanes);
    grid_ = {.threads = plan.threads, .shared_bytes = std::max(plan.shared_bytes, scratch)};
    const int resident = gpu.resident_blocks(convolve_, grid_.threads, grid_.shared_bytes);
    const int64_t rows = plan.spread(geometry_, resident / gpu.properties().multiprocessors);
    grid_.blocks[0] = rows * plan.columns;
    partial_rows_ = static_cast<int>(rows * plan.partials);
    if (filter_.biased != 0) bias_ = task.ops[0].inputs[2].slot;

    if (filter_.gradient != 0) {
      total_ = gpu.function(source, "total");
      info.workspace_bytes = sizeof(float) * partial_rows_ * filter_.weights();
    } else {
      info.workspace_bytes = chain_.partial_bytes(partial_rows_);
    }
    if (plan.packed_words == 0) return;
    pack_ = gpu.function(source, "pack");
    packed_bytes_ = int64_t{4} * plan.packed_words;
    if (task.before[1] != nullptr) {
      // Weights that a loop computes are new each time.
      packed_offset_ = std::exchange(info.workspace_bytes, info.workspace_bytes + packed_bytes_);
    } else {
      info.packed_bytes = packed_bytes_;
      info.packing = std::hash<std::string>{}(fmt::format("{}", plan.tiling));
    }
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    const Words operands = chain_.operands(launch);
    std::byte* workspace = backend::address(launch.workspace);
    const bool kept = info.packed_bytes != 0;
    std::byte* packed = kept ? backend::address(launch.packed) : workspace + packed_offset_;
    if (pack_ != nullptr && (!kept || launch.pack != 0)) {
      queue.launch(pack_, {.blocks = {ceil_div(packed_bytes_ / filter_.element_bytes, helpers)}, .threads = helpers},
                   operands, packed);
    }
    queue.launch(convolve_, grid_, operands, geometry_, std::array{address(launch, bias_), packed, workspace});
    if (filter_.gradient == 0) return chain_.finish(queue, launch, workspace, partial_rows_);
    const int columns = helpers / std::min(static_cast<int>(std::bit_ceil(partial_rows_ / 8U + 1)), 32);
    queue.launch(total_, {{ceil_div(filter_.weights(), columns)}, helpers, helpers * sizeof(float)}, operands,
                 workspace, partial_rows_, columns);
  }

 private:
  static constexpr int helpers = 256;  // The threads of a block in the first and last launch.

  Chain chain_;
  Filter filter_;
  Geometry geometry_;
  Grid grid_;
  CUfunction pack_ = nullptr;
  CUfunction convolve_ = nullptr;
  CUfunction total_ = nullptr;
  std::int32_t bias_ = VL_NO_SLOT;
  int partial_rows_ = 0;
  int64_t packed_bytes_ = 0;
  std::size_t packed_offset_ = 0;
};

bool supported(const vl_task& task) {
  const vl_op& op = task.ops[0];
  const bool reduces_weights = op.kind == VL_CONV_WEIGHT_GRAD && task.after != nullptr && task.after->kind == VL_REDUCE;
  return op.outputs[0].dtype != VL_F64 && !reduces_weights && Chain::accepts(task);
}

}  // namespace

Candidates candidates(Gpu& gpu, const vl_task& task) {
  const std::optional<Problem> problem = supported(task) ? Problem::of(task, gpu.properties()) : std::nullopt;
  if (!problem) return {};
  Candidates all;
  for (const Plan& plan : problem->depthwise() ? depthwise_plans(*problem) : grouped_plans(*problem)) {
    all.push_back(
        {plan.name, [&gpu, &task, problem, plan] { return std::make_unique<Convolution>(gpu, task, *problem, plan); }});
  }
  return all;
}

}  // namespace volute::cuda::conv
