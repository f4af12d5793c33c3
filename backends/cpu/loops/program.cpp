#include "loops/program.hpp"

#include <volute/backend/plugin.hpp>
#include <volute/backend/task.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>

namespace volute::cpu {
namespace {

class Cutter {
 public:
  Cutter(Program& program, const vl_op& op, Direction direction, int column_axis)
      : program_(program),
        op_(op),
        direction_(direction),
        wide_rows_(column_axis >= 0 && program.tensors[0].shape[column_axis] >= 8),
        stages_(backend::stages(op)),
        code_(op.program.instructions, op.program.instructions + op.program.length) {
    for (const vl_tensor& tensor : program.tensors) {
      bool repeats = false;
      for (int axis = 0; axis < tensor.rank; ++axis) repeats |= tensor.shape[axis] > 1 && tensor.strides[axis] == 0;
      ports_.push_back({tensor.dtype, repeats, column_axis < 0 ? 0 : tensor.strides[column_axis],
                        !repeats && tensor.slot != VL_NO_SLOT && backend::element_count(tensor) > cached_elements});
    }
  }

  void cut() {
    program_.passes.resize(backend::pass_count(op_));
    // A mean looks for a variance's totals, so those come first.
    for (const bool variances : {true, false}) {
      for (int i = 0; i < op_.program.length; ++i) {
        const vl_opcode opcode = op_.program.instructions[i].opcode;
        if (backend::is_reduction(opcode) && (opcode == VL_VARIANCE) == variances) add_reduction(i);
      }
    }
    for (int pass = 0; pass < std::ssize(program_.passes); ++pass) cut_pass(pass);
    program_.ending = compile(code_, ports_, outputs_where([&](int i) { return !is_per_element(i); }));
    program_.port_count = static_cast<int>(ports_.size());
  }

 private:
  [[nodiscard]] bool is_per_element(int output) const {
    return op_.kind == VL_MAP || backend::varies_along(op_.outputs[output], op_.program.reduce_axes);
  }

  template <class Condition>
  std::vector<Output> outputs_where(const Condition& condition) const {
    std::vector<Output> outputs;
    for (int i = 0; i < op_.output_count; ++i) {
      if (condition(i)) outputs.push_back({op_.program.results[i], op_.input_count + i});
    }
    return outputs;
  }

  // Makes the instruction a load of a new port.
  int carry(vl_instruction& instruction) {
    if (ports_.size() == most_ports) throw backend::Unsupported("the loop carries too many values");
    const auto port = static_cast<int>(ports_.size());
    ports_.push_back({working_dtype(instruction.dtype), true, direction_ == Direction::along_rows ? 0 : 1});
    instruction = {VL_LOAD, instruction.dtype, {}, {.i = port}};
    return port;
  }

  void add_reduction(int index) {
    const vl_instruction& instruction = op_.program.instructions[index];
    std::vector<Program::Reduction>& reductions = program_.passes[stages_[index].pass - 1].reductions;
    const int operand = instruction.operands[0];
    Program::Reduction reduction{
        instruction.opcode, working_dtype(code_[operand].dtype), operand, 0, carry(code_[index]), nullptr};
    const auto shared = std::ranges::find_if(reductions, [&](const Program::Reduction& other) {
      return reduction.opcode == VL_MEAN && other.opcode == VL_VARIANCE && other.operand == operand;
    });
    reduction.tally = shared != reductions.end() ? shared->tally : program_.tally_count++;
    if (shared == reductions.end())
      reduction.accumulate = accumulator_for(reduction.opcode, reduction.working, direction_);
    reductions.push_back(reduction);
  }

  void cut_pass(int index) {
    Program::Pass& pass = program_.passes[index];
    const std::vector<Output> outputs =
        outputs_where([&](int i) { return is_per_element(i) && stages_[op_.program.results[i]].pass == index; });
    const auto kept =
        std::ranges::to<std::vector>(pass.reductions | std::views::transform(&Program::Reduction::operand));

    std::vector<vl_instruction> code = code_;
    std::vector<bool> needed(code.size());
    for (const Output& output : outputs) needed[output.instruction] = true;
    for (const int instruction : kept) needed[instruction] = true;
    std::vector<Output> carried;
    for (int i = op_.program.length - 1; i >= 0; --i) {
      if (!needed[i]) continue;
      if (!stages_[i].per_element && stages_[i].pass > 0 && code[i].opcode != VL_LOAD)
        carried.push_back({i, carry(code[i])});
      for (const int operand : backend::operands(code[i])) needed[operand] = true;
    }
    pass.rows = compile(code_, ports_, carried);
    pass.elements = compile(code, ports_, outputs, kept, wide_rows_);
  }

  Program& program_;
  const vl_op& op_;
  Direction direction_;
  bool wide_rows_;
  std::vector<backend::Stage> stages_;
  std::vector<vl_instruction> code_;  // With reductions turned into loads.
  std::vector<Port> ports_;
};

template <class T>
T value_of(vl_scalar scalar) {
  if constexpr (std::is_integral_v<T>) {
    return scalar.i;
  } else {
    return scalar.f;
  }
}

}  // namespace

Program::Program(const vl_op& op, Direction direction, int column_axis)
    : tensors(op.inputs, op.inputs + op.input_count), first_scalar(op.program.first_scalar) {
  tensors.insert(tensors.end(), op.outputs, op.outputs + op.output_count);
  if (tensors.size() >= most_ports) throw backend::Unsupported("the loop has too many tensors");
  Cutter(*this, op, direction, column_axis).cut();
}

void Program::bind(Views& views, const vl_launch& launch, int row_axis, int column_axis) const {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const vl_tensor& tensor = tensors[i];
    void* base = tensor.slot == VL_NO_SLOT ? nullptr : backend::address(launch.bindings[tensor.slot]);
    views[i] = {base, 0, row_axis < 0 ? 0 : tensor.strides[row_axis],
                column_axis < 0 ? 0 : tensor.strides[column_axis]};
  }
}

void Program::bind_carried(Views& views, const Scratch& memory, int64_t rows, int64_t row, int64_t column) const {
  for (int64_t i = 0; i < port_count - std::ssize(tensors); ++i) {
    views[tensors.size() + i] = {memory.as<double>() + i * rows, 0, row, column};
  }
}

int64_t Program::capacity() const {
  return std::ranges::min_element(passes, {}, [](const Pass& pass) { return pass.elements.capacity; })
      ->elements.capacity;
}

double Program::cycles() const {
  double total = 0;
  for (const Pass& pass : passes) total += pass.elements.cycles + 0.15 * static_cast<double>(pass.reductions.size());
  return total;
}

bool fits_ports(const vl_op& op) {
  // At worst each reduction takes a port, and each later pass carries every value of the row.
  const int later_passes = backend::pass_count(op) - 1;
  const std::vector<backend::Stage> stages = backend::stages(op);
  std::vector<bool> meets_elements(stages.size());
  int ports = op.input_count + op.output_count;
  for (int i = op.program.length - 1; i >= 0; --i) {
    const vl_instruction& instruction = op.program.instructions[i];
    const bool reduces = backend::is_reduction(instruction.opcode);
    for (const int operand : backend::operands(instruction))
      meets_elements[operand] = meets_elements[operand] || reduces || stages[i].per_element;
    ports += reduces ? 1 : meets_elements[i] && !stages[i].per_element && stages[i].pass > 0 ? later_passes : 0;
  }
  return ports + op.output_count < static_cast<int>(most_ports);
}

Tallies::Tallies(const Program& program, int64_t rows, int parts)
    : rows_(round_up(rows, 8)),
      parts_(parts),
      part_size_(rows_ * (1 + 3 * program.tally_count)),
      memory_(part_size_ * parts * 8) {
  for (int part = 0; part < parts; ++part) std::fill_n(counts(part), rows, 0);
}

Totals Tallies::totals(int part, int tally) const {
  const int64_t start = part * part_size_ + rows_ * (1 + 3 * tally);
  return {memory_.as<vl_scalar>() + start, memory_.as<double>() + start + rows_,
          memory_.as<double>() + start + 2 * rows_};
}

void Tallies::add(const Program::Pass& pass, const Machine& machine, int part, int64_t row, Extent extent,
                  int64_t seen) const {
  for (const Program::Reduction& reduction : pass.reductions) {
    if (reduction.accumulate == nullptr) continue;
    reduction.accumulate(totals(part, reduction.tally) + row, machine.value(reduction.operand), extent, seen);
  }
}

// For argmax, the place.
template <class T>
T Tallies::merged(const Program::Reduction& reduction, int64_t row) const {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const vl_opcode opcode = reduction.opcode;
  const bool shifted = opcode == VL_VARIANCE || reduction.accumulate == nullptr;
  T result = 0;
  double second = 0;
  double count = 0;
  for (int part = 0; part < parts_; ++part) {
    const auto added = static_cast<double>(counts(part)[row]);
    if (added == 0) continue;
    const Totals own = totals(part, reduction.tally) + row;
    const T value = value_of<T>(*own.value);
    if (shifted) {  // The mean so far is in result, and the squared deviations from it in second.
      const double mean = *own.shift + value / added;
      second +=
          *own.second - value * (value / added) + (mean - result) * (mean - result) * (count * added / (count + added));
      result = static_cast<T>(count == 0 ? mean : (result * count + mean * added) / (count + added));
    } else if (opcode == VL_SUM || opcode == VL_MEAN) {
      result = static_cast<T>(static_cast<Wrapping>(result) + static_cast<Wrapping>(value));
    } else if (opcode == VL_PROD) {
      result = count == 0 ? value : static_cast<T>(static_cast<Wrapping>(result) * static_cast<Wrapping>(value));
    } else if (count == 0 || (!(opcode == VL_MIN ? value >= result : value <= result) && !std::isnan(result))) {
      result = value;
      second = count + *own.second;
    }
    count += added;
  }
  if (opcode == VL_VARIANCE) return static_cast<T>(second < 0 ? 0 : second / count);
  if (opcode == VL_ARGMAX) return static_cast<T>(second);
  return opcode == VL_MEAN && !shifted ? static_cast<T>(result / count) : result;
}

void Tallies::finish(const Program::Pass& pass, Range rows, const Views& views) const {
  for (const Program::Reduction& reduction : pass.reductions) {
    const auto write = [&]<class Result, class Total>() {
      auto* results = static_cast<Result*>(views[reduction.port].base);
      const bool is_final = parts_ == 1 && reduction.opcode != VL_MEAN && reduction.opcode != VL_VARIANCE &&
                            reduction.opcode != VL_ARGMAX;
      const vl_scalar* values = totals(0, reduction.tally).value + rows.begin;
      for (int64_t i = 0; i < rows.size(); ++i) {
        results[i] =
            static_cast<Result>(is_final ? value_of<Total>(values[i]) : merged<Total>(reduction, rows.begin + i));
      }
    };
    if (reduction.working == VL_I64) {
      write.operator()<int64_t, int64_t>();
    } else if (reduction.opcode == VL_ARGMAX) {
      write.operator()<int64_t, double>();
    } else if (reduction.working == VL_F64) {
      write.operator()<double, double>();
    } else {
      write.operator()<float, double>();
    }
  }
}

}  // namespace volute::cpu
