// Interprets maps and reduces. A map is one long row with no reduction.
#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "instructions.hpp"
#include "ops.hpp"

namespace volute::reference {
namespace {

// Each instruction is run over this many elements before the next, to share the cost of finding them.
constexpr int64_t block_size = 128;
using Column = std::array<Value, block_size>;

// Consecutive elements of one row.
struct Block {
  int64_t row;
  int64_t first;
  int64_t count;
};

class Interpreter {
 public:
  Interpreter(const vl_op& op, const vl_launch& launch)
      : op_(op),
        launch_(launch),
        code_(backend::instructions(op)),
        stages_(backend::stages(op)),
        row_axes_(op.kind == VL_MAP ? (1U << op.outputs[0].rank) - 1 : op.program.reduce_axes),
        row_length_(count_along(op.outputs[0], row_axes_)),
        columns_(code_.size()) {}

  void run() {
    const int last_pass = std::ranges::max(stages_, {}, &backend::Stage::pass).pass;
    const auto per_element = [&](const vl_tensor& output) { return backend::varies_along(output, row_axes_); };
    const int64_t stored = std::ranges::any_of(backend::outputs(op_), per_element) ? row_length_ : 1;
    const int64_t rows = count_along(op_.outputs[0], ~row_axes_);
    for (int64_t row = 0; row < rows; ++row) {
      for (int pass = 1; pass <= last_pass; ++pass) reduce(row, pass);
      for (int64_t first = 0; first < stored; first += block_size) {
        const Block block{row, first, std::min(block_size, stored - first)};
        evaluate(block, last_pass);
        store(block);
      }
    }
  }

 private:
  // Goes over a row once, and leaves the result of each of that pass's reductions in its column.
  void reduce(int64_t row, int pass) {
    reductions_.clear();
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (!backend::is_reduction(code_[i].opcode) || stages_[i].pass != pass) continue;
      reductions_.emplace_back(i, Reduction(code_[i].opcode, takes_floating(code_[i])));
    }
    for (int64_t first = 0; first < row_length_; first += block_size) {
      const Block block{row, first, std::min(block_size, row_length_ - first)};
      evaluate(block, pass - 1);
      for (auto& [i, reduction] : reductions_) {
        for (int64_t e = 0; e < block.count; ++e) reduction.add(operand(code_[i], 0)[e]);
      }
    }
    for (const auto& [i, reduction] : reductions_) columns_[i].fill(narrow(reduction.result(), code_[i].dtype));
  }

  // Runs every instruction that can be run after so many passes.
  void evaluate(const Block& block, int passes_done) {
    for (std::size_t i = 0; i < code_.size(); ++i) {
      if (backend::is_reduction(code_[i].opcode) || stages_[i].pass > passes_done) continue;
      evaluate(code_[i], block, columns_[i]);
    }
  }

  void evaluate(const vl_instruction& instruction, const Block& block, Column& result) const {
    const auto each = [&](auto value) {
      for (int64_t e = 0; e < block.count; ++e) result[e] = narrow(value(e), instruction.dtype);
    };
    const vl_opcode opcode = instruction.opcode;
    const int64_t immediate = instruction.immediate.i;
    const bool floating = takes_floating(instruction);
    const Column& a = operand(instruction, 0);
    const Column& b = operand(instruction, 1);
    const Column& c = operand(instruction, 2);
    switch (opcode) {
      case VL_LOAD: {
        const Elements input(op_.inputs[immediate], launch_);
        return locate(op_.inputs[immediate], block, [&](int64_t e, int64_t at) { result[e] = input.get(at); });
      }
      case VL_INDEX:
        return locate(op_.inputs[immediate], block,
                      [&](int64_t e, int64_t at) { result[e] = narrow({.i = at}, instruction.dtype); });
      case VL_SCALAR:
        return each([&](int64_t) { return launch_.scalars[op_.program.first_scalar + immediate]; });
      case VL_CONSTANT:
        return each([&](int64_t) { return instruction.immediate; });
      case VL_CAST:
        return each([&](int64_t e) { return cast(a[e], floating, instruction.dtype); });
      case VL_WHERE:
        return each([&](int64_t e) { return a[e].i != 0 ? b[e] : c[e]; });
      case VL_UNIFORM:
        return each([&](int64_t e) { return Value{.f = uniform(a[e].i, b[e].i, instruction.dtype)}; });
      case VL_EQ:
      case VL_NE:
      case VL_LT:
      case VL_LE:
        return each([&](int64_t e) {
          return Value{.i = floating ? compare(opcode, a[e].f, b[e].f) : compare(opcode, a[e].i, b[e].i)};
        });
      default:
        return each([&](int64_t e) { return compute(opcode, floating, a[e], b[e], c[e]); });
    }
  }

  void store(const Block& block) const {
    for (int i = 0; i < op_.output_count; ++i) {
      const Elements output(op_.outputs[i], launch_);
      const Column& values = columns_[op_.program.results[i]];
      locate(op_.outputs[i], block, [&](int64_t e, int64_t at) { output.set(at, values[e]); });
    }
  }

  // Calls visit(e, offset) for the block's elements. They are evenly spaced along the row's innermost axis.
  template <class Visit>
  void locate(const vl_tensor& tensor, const Block& block, Visit visit) const {
    const int64_t row_start = offset_along(tensor, ~row_axes_, block.row);
    const int inner = std::max(static_cast<int>(std::bit_width(row_axes_)) - 1, 0);
    for (int64_t e = 0; e < block.count;) {
      const int64_t place = block.first + e;
      const int64_t end = std::min(block.count, e + tensor.shape[inner] - place % tensor.shape[inner]);
      int64_t at = row_start + offset_along(tensor, row_axes_, place);
      for (; e < end; ++e, at += tensor.strides[inner]) visit(e, at);
    }
  }

  // Operands that the instruction lacks are a column that nothing uses.
  [[nodiscard]] const Column& operand(const vl_instruction& instruction, std::size_t i) const {
    return i < backend::operands(instruction).size() ? columns_[instruction.operands[i]] : unused_;
  }

  [[nodiscard]] bool takes_floating(const vl_instruction& instruction) const {
    return !backend::operands(instruction).empty() && backend::is_floating(code_[instruction.operands[0]].dtype);
  }

  const vl_op& op_;
  const vl_launch& launch_;
  std::span<const vl_instruction> code_;
  std::vector<backend::Stage> stages_;
  std::uint32_t row_axes_;
  int64_t row_length_;
  std::vector<Column> columns_;  // By instruction.
  Column unused_{};
  std::vector<std::pair<std::size_t, Reduction>> reductions_;  // Those of the current pass, with their instructions.
};

}  // namespace

void run_program(const vl_op& op, const vl_launch& launch) { Interpreter(op, launch).run(); }

}  // namespace volute::reference
