#include "kernels.hpp"
#include "products/blocking.hpp"
#include "products/operands.hpp"

namespace volute::cpu {
namespace {

Sizes sizes_of(const vl_op& op) {
  return {op.outputs[0].shape[0], op.outputs[0].shape[1], op.outputs[0].shape[2], op.inputs[0].shape[2]};
}

// Blocks of one operand, from memory or from the loop that makes it.
class Operand {
 public:
  Operand(const vl_task& task, int index, bool transposed)
      : link(link_of(task, index)), tensor_(task.ops[0].inputs[index]), load_(mover_for(tensor_.dtype).load) {
    if (transposed) std::swap(tensor_.strides[1], tensor_.strides[2]);
  }

  void read(Cursor& cursor, const vl_launch& launch, int64_t group, Range rows, Range columns, Rows to) const {
    if (link.has_loop()) return cursor.read({rows.begin, rows.size(), columns}, to.data, to.stride);
    load_(view(launch, group, rows, columns), {rows.size(), columns.size()}, to.data, to.stride);
  }

  /// Null unless the block can be used where it lies.
  [[nodiscard]] Rows in_place(const vl_launch& launch, int64_t group, Range rows, Range columns) const {
    if (link.plain(launch) == nullptr || tensor_.strides[2] != 1) return {};
    return {view(launch, group, rows, columns).start<float>(), tensor_.strides[1]};
  }

  /// Whether it is one matrix, laid out as its link has it.
  [[nodiscard]] bool is_dense() const {
    return tensor_.shape[0] == 1 && tensor_.strides[1] == link.channels() && tensor_.strides[2] == 1;
  }

  Link link;

 private:
  [[nodiscard]] View view(const vl_launch& launch, int64_t group, Range rows, Range columns) const {
    const int64_t* strides = tensor_.strides;
    return {backend::address(launch.bindings[tensor_.slot]),
            group * strides[0] + rows.begin * strides[1] + columns.begin * strides[2], strides[1], strides[2]};
  }

  vl_tensor tensor_;
  Load load_;
};

class RowMatmul : public backend::Kernel {
 public:
  explicit RowMatmul(const vl_task& task)
      : sizes_(sizes_of(task.ops[0])),
        a_(task, 0, false),
        b_(task, 1, false),
        result_(result_link_of(task)),
        bias_(bias_of(task.ops[0])),
        team_(task, sizes_.cycles() + a_.link.cycles() + b_.link.cycles() + result_.cycles(), result_.merging_cycles()),
        product_(sizes_, team_.size()) {
    info.packed_bytes = product_.panels.floats() * sizeof(float);
    info.packing = packing_of("matmul", task.ops[0].inputs[1].strides, {product_.panels.width});
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    auto* packed = backend::address<float>(launch.packed);
    if (launch.pack != 0) {
      product_.panels.pack(team_, packed, [&](int64_t group, Range columns, Rows to) {
        Cursor cursor(b_.link, launch);
        b_.read(cursor, launch, group, {0, sizes_.k}, columns, to);
      });
    }
    const Widened bias(bias_, launch);
    const Floats biases(bias_ && sizes_.groups > 1 ? sizes_.groups * sizes_.n + step_group : 0);
    for (int64_t group = 0; bias_ && sizes_.groups > 1 && group < sizes_.groups; ++group) {
      std::copy_n(bias.data(), sizes_.n, biases.data() + group * sizes_.n);
    }
    const Results results(result_, launch, team_);
    team_.split(product_.jobs(), [&](int part, Range jobs) {
      Cursor source(a_.link, launch);
      Cursor sink(results, part);
      const auto left = [&](int64_t group, Range rows, Range depth, Rows spare) {
        if (const Rows own = a_.in_place(launch, group, rows, depth); own.data != nullptr) return own;
        a_.read(source, launch, group, rows, depth, spare);
        return spare;
      };
      const auto place = [&, y = result_.plain(launch)](int64_t group, Range rows, Range columns) {
        return y == nullptr ? Rows{} : Rows{y + (group * sizes_.m + rows.begin) * sizes_.n + columns.begin, sizes_.n};
      };
      const auto emit = [&](int64_t group, Range rows, Range columns, Rows block) {
        sink.write({group * sizes_.m + rows.begin, rows.size(), columns}, block.data, block.stride);
      };
      const auto foresee = [&](bool is_result, const Block& block, Prefetcher& prefetcher) {
        if (sizes_.groups == 1 && (is_result || a_.is_dense())) (is_result ? sink : source).foresee(block, prefetcher);
      };
      product_.run(jobs, packed, bias_ && sizes_.groups > 1 ? biases.data() : bias.data(), left, place, emit, foresee);
    });
    results.finish();
  }

 private:
  Sizes sizes_;
  Operand a_;
  Operand b_;
  Link result_;
  std::optional<vl_tensor> bias_;
  Team team_;
  RowProduct product_;
};

class SummedMatmul : public backend::Kernel {
 public:
  explicit SummedMatmul(const vl_task& task)
      : a_(task, 0, true),
        b_(task, 1, false),
        team_(task, sizes_of(task.ops[0]).cycles() + a_.link.cycles() + b_.link.cycles(),
              merging_cycles(task.ops[0].outputs[0])),
        product_(sizes_of(task.ops[0]), task.ops[0].outputs[0], team_) {
    info.workspace_bytes = product_.partials.workspace_bytes();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(product_.jobs(), [&](int /*part*/, Range jobs) {
      Cursor left(a_.link, launch);
      Cursor right(b_.link, launch);
      product_.run(
          jobs, launch,
          [&](int64_t group, Range terms, Range rows, Rows to) { a_.read(left, launch, group, terms, rows, to); },
          [&](int64_t group, Range terms, Range columns, Rows to) {
            b_.read(right, launch, group, terms, columns, to);
          },
          [&](bool is_left, const Block& block, Prefetcher& prefetcher) {
            if ((is_left ? a_ : b_).is_dense()) (is_left ? left : right).foresee(block, prefetcher);
          });
    });
    product_.partials.finish(launch, team_);
  }

 private:
  Operand a_;
  Operand b_;
  Team team_;
  SummedProduct product_;
};

}  // namespace

KernelPointer matmul_kernel(const vl_task& task) {
  if (is_summed(task.ops[0])) return std::make_unique<SummedMatmul>(task);
  return std::make_unique<RowMatmul>(task);
}

}  // namespace volute::cpu
