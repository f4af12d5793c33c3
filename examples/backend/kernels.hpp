// The four kinds of op. A task lasts only while it is prepared, so each kernel copies what it needs.
#pragma once

#include <volute/backend/plugin.hpp>

#include <vector>

#include "instructions.hpp"
#include "tensors.hpp"

namespace tiny {

class Op : public backend::Kernel {
 public:
  explicit Op(const vl_op& op)
      : inputs_(op.inputs, op.inputs + op.input_count), outputs_(op.outputs, op.outputs + op.output_count) {}

 protected:
  [[nodiscard]] double bias(const vl_launch& launch, std::int64_t channel) const {
    return inputs_.size() > 2 ? elements<float>(inputs_[2], launch)[channel] : 0;
  }

  std::vector<vl_tensor> inputs_;
  std::vector<vl_tensor> outputs_;
};

/// Any map, or a reduce whose last instruction is its only reduction and its only result.
class Loop : public Op {
 public:
  static bool takes(const vl_op& op) {
    const auto code = backend::instructions(op);
    const auto reduction = std::ranges::find_if(code, backend::is_reduction, &vl_instruction::opcode);
    return op.kind == VL_MAP ||
           (op.output_count == 1 && op.program.results[0] == reduction - code.begin() && reduction + 1 == code.end());
  }

  explicit Loop(const vl_op& op)
      : Op(op),
        code_(op.program.instructions, op.program.instructions + op.program.length),
        results_(op.program.results, op.program.results + op.output_count),
        reduce_axes_(op.program.reduce_axes),
        first_scalar_(op.program.first_scalar) {}

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const vl_instruction& last = code_.back();
    std::vector<vl_scalar> values(code_.size());
    std::vector<vl_scalar> row;
    for_each_index(outputs_[0], ~reduce_axes_, {}, [&](const Index& start) {
      row.clear();
      for_each_index(outputs_[0], reduce_axes_, start, [&](const Index& index) {
        for (std::size_t i = 0; i < code_.size() && !backend::is_reduction(code_[i].opcode); ++i) {
          values[i] = fit(evaluate(code_[i], values, launch, index), code_[i].dtype);
        }
        if (backend::is_reduction(last.opcode)) row.push_back(values[last.operands[0]]);
      });
      if (!row.empty()) values.back() = reduce(last, takes_floats(last), row);
      for (std::size_t i = 0; i < outputs_.size(); ++i) store(outputs_[i], launch, start, values[results_[i]]);
    });
  }

 private:
  [[nodiscard]] bool takes_floats(const vl_instruction& step) const { return code_[step.operands[0]].dtype == VL_F32; }

  [[nodiscard]] vl_scalar evaluate(const vl_instruction& step, const std::vector<vl_scalar>& values,
                                   const vl_launch& launch, const Index& index) const {
    if (step.opcode == VL_LOAD) return load(inputs_[step.immediate.i], launch, index);
    if (step.opcode == VL_INDEX) return {.i = offset_of(inputs_[step.immediate.i], index)};
    if (step.opcode == VL_SCALAR) return launch.scalars[first_scalar_ + step.immediate.i];
    if (step.opcode == VL_CONSTANT) return step.immediate;
    std::array<vl_scalar, 3> operands{};
    std::ranges::transform(backend::operands(step), operands.begin(), [&](int earlier) { return values[earlier]; });
    return compute(step, takes_floats(step), operands[0], operands[1], operands[2]);
  }

  std::vector<vl_instruction> code_;
  std::vector<std::int32_t> results_;
  std::uint32_t reduce_axes_;
  std::int32_t first_scalar_;
};

class Matmul : public Op {
 public:
  using Op::Op;

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    for_each_index(outputs_[0], ~0U, {}, [&](const Index& at) {
      double sum = bias(launch, at[2]);
      for (std::int64_t k = 0; k < inputs_[0].shape[2]; ++k) {
        sum += load(inputs_[0], launch, {at[0], at[1], k}).f * load(inputs_[1], launch, {at[0], k, at[2]}).f;
      }
      store(outputs_[0], launch, at, {.f = sum});
    });
  }
};

/// The core writes both gradients in terms of this.
class ConvForward : public Op {
 public:
  explicit ConvForward(const vl_op& op) : Op(op), conv_(op.conv) {}

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const std::int64_t pixels = backend::volume(conv_.window.output);
    const std::int64_t taps = backend::volume(conv_.window.kernel);
    const std::int64_t depth = conv_.in_channels / conv_.groups;
    const std::int64_t filters = conv_.out_channels / conv_.groups;
    const float* weights = elements<float>(inputs_[1], launch);
    float* y = elements<float>(outputs_[0], launch);
    std::vector<double> sums(conv_.out_channels);
    for (std::int64_t pixel = 0; pixel < conv_.batch * pixels; ++pixel) {
      for (std::int64_t out = 0; out < conv_.out_channels; ++out) sums[out] = bias(launch, out);
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const std::int64_t cell = cell_under(pixel, tap);
        for (std::int64_t out = 0; cell >= 0 && out < conv_.out_channels; ++out) {
          const float* x = elements<float>(inputs_[0], launch) + cell * conv_.in_channels + out / filters * depth;
          sums[out] = std::inner_product(x, x + depth, weights + (out * taps + tap) * depth, sums[out]);
        }
      }
      y = std::ranges::copy(sums, y).out;
    }
  }

 private:
  // The input pixel that an output pixel reads at a tap, both counted over the whole batch, or -1 in the padding.
  [[nodiscard]] std::int64_t cell_under(std::int64_t pixel, std::int64_t tap) const {
    const vl_window& window = conv_.window;
    std::int64_t cell = 0;
    std::int64_t step = 1;
    for (int axis = 2; axis >= 0; --axis) {
      const std::int64_t at = pixel % window.output[axis] * window.stride[axis] +
                              tap % window.kernel[axis] * window.dilation[axis] - window.before[axis];
      if (at < 0 || at >= window.input[axis]) return -1;
      cell += at * step;
      step *= window.input[axis];
      pixel /= window.output[axis];
      tap /= window.kernel[axis];
    }
    return cell + pixel * step;
  }

  vl_conv conv_;
};

}  // namespace tiny
