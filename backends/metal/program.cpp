// Maps and reduces: each instruction becomes a few nodes.
#include <map>

#include "graph.hpp"

namespace volute::metal {
namespace {

const std::map<vl_opcode, Method<api::Unary>> functions{
    {VL_NEG, api::negative},   {VL_ABS, api::absolute}, {VL_FLOOR, api::floor}, {VL_ROUND, api::rint},
    {VL_SQRT, api::sqrt},      {VL_RSQRT, api::rsqrt},  {VL_EXP, api::exp},     {VL_LOG, api::log},
    {VL_SIN, api::sin},        {VL_COS, api::cos},      {VL_TANH, api::tanh},   {VL_ERF, api::erf},
    {VL_SIGMOID, api::sigmoid}};
const std::map<vl_opcode, Method<api::Binary>> operators{
    {VL_POW, api::power}, {VL_ATAN2, api::atan2}, {VL_ADD, api::add}, {VL_SUB, api::subtract}, {VL_MUL, api::multiply}};
const std::map<vl_opcode, Method<api::Binary>> comparisons{
    {VL_EQ, api::equal}, {VL_NE, api::not_equal}, {VL_LT, api::less}, {VL_LE, api::less_or_equal}};

// MPSGraph has no expm1 or log1p. Near zero, these identities keep the digits that the plain formulas lose.
Value near_zero(Graph& g, const Value& x, const Value& near, const Value& far) {
  return g.select(g.compare(api::less, g.apply(api::absolute, x), g.real(0.5)), near, far);
}

Value expm1(Graph& g, const Value& x) {
  const Value t = g.apply(api::tanh, g.apply(api::multiply, x, g.real(0.5)));
  return near_zero(g, x, g.apply(api::divide, g.apply(api::add, t, t), g.apply(api::subtract, g.real(1), t)),
                   g.apply(api::subtract, g.apply(api::exp, x), g.real(1)));
}

Value log1p(Graph& g, const Value& x) {
  const Value half = g.apply(api::atanh, g.apply(api::divide, x, g.apply(api::add, x, g.real(2))));
  return near_zero(g, x, g.apply(api::add, half, half), g.apply(api::log, g.apply(api::add, x, g.real(1))));
}

Value divide_integers(Graph& g, const Value& a, const Value& b) {
  const Value by_zero = g.compare(api::equal, b, g.integer(0));
  return g.select(by_zero, g.integer(0), g.apply(api::divide, a, g.select(by_zero, g.integer(1), b)));
}

Value uniform(Graph& g, const Value& counter, const Value& state) {
  const auto times = [&](const Value& z, std::uint64_t factor) {
    return g.apply(api::multiply, z, g.integer(static_cast<int64_t>(factor)));
  };
  // The mask makes the shift unsigned.
  const auto shifted = [&](const Value& z, int bits) {
    const auto mask = static_cast<int64_t>(UINT64_MAX >> bits);
    return g.apply(api::bit_and, g.apply(api::shift_right, z, g.integer(bits)), g.integer(mask));
  };
  const auto mixed = [&](const Value& z, int bits) { return g.apply(api::bit_xor, z, shifted(z, bits)); };
  Value z = g.apply(api::add, state, times(counter, 0x9E3779B97F4A7C15));
  z = times(mixed(z, 30), 0xBF58476D1CE4E5B9);
  z = times(mixed(z, 27), 0x94D049BB133111EB);
  return g.apply(api::multiply, g.cast(shifted(mixed(z, 31), 40), VL_F32), g.real(0x1p-24F));
}

Value elementwise(Graph& g, vl_opcode opcode, const std::vector<Value>& x) {
  const bool floating = x[0].dtype == VL_F32;
  if (functions.contains(opcode)) return g.apply(functions.at(opcode), x[0]);
  if (operators.contains(opcode)) return g.apply(operators.at(opcode), x[0], x[1]);
  switch (opcode) {
    case VL_CAST:
      return x[0];
    case VL_EXPM1:
      return expm1(g, x[0]);
    case VL_LOG1P:
      return log1p(g, x[0]);
    case VL_FMA:
      return g.apply(api::add, g.apply(api::multiply, x[0], x[1]), x[2]);
    case VL_DIV:
      return floating ? g.apply(api::divide, x[0], x[1]) : divide_integers(g, x[0], x[1]);
    case VL_MAXIMUM:
      return g.apply(floating ? api::maximum_or_nan : api::maximum, x[0], x[1]);
    case VL_MINIMUM:
      return g.apply(floating ? api::minimum_or_nan : api::minimum, x[0], x[1]);
    case VL_WHERE:
      return g.select(x[0], x[1], x[2]);
    case VL_UNIFORM:
      return uniform(g, x[0], x[1]);
    default:
      return g.compare(comparisons.at(opcode), x[0], x[1]);
  }
}

Value reduce_rows(Graph& g, vl_opcode opcode, const Value& rows) {
  const auto mean = [&](const Value& x) {
    return g.apply(api::divide, g.reduce(api::sum, x, 1), g.real(static_cast<float>(rows.shape[1])));
  };
  switch (opcode) {
    case VL_SUM:
      return g.reduce(api::sum, rows, 1);
    case VL_PROD:
      return g.reduce(api::product, rows, 1);
    case VL_MAX:
      return g.greatest(rows, 1);
    case VL_MIN:
      return g.reduce(rows.dtype == VL_F32 ? api::least_or_nan : api::least, rows, 1);
    case VL_ARGMAX:
      return g.first_greatest(rows, 1, g.coordinates(rows.shape, 1));
    case VL_MEAN:
      return mean(rows);
    default:
      const Value deviation = g.apply(api::subtract, rows, mean(rows));
      return mean(g.apply(api::multiply, deviation, deviation));
  }
}

// Every reduction is one over the rows of a matrix, whatever its rank and axes.
Value reduce(Graph& g, vl_opcode opcode, const Value& x, const vl_op& op) {
  const Sizes shape = shape_of(op.outputs[0]);
  const auto kept = [&](int64_t axis) { return (op.program.reduce_axes >> axis & 1) == 0; };
  Sizes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  Sizes result;
  for (const int64_t axis : order) result.push_back(kept(axis) ? shape[axis] : 1);
  std::stable_partition(order.begin(), order.end(), kept);
  const int64_t rows = count_of(result);
  const Value matrix = g.reshape(g.transpose(g.broadcast(x, shape), order), {rows, count_of(shape) / rows});
  return g.reshape(reduce_rows(g, opcode, matrix), result);
}

Value compute(Graph& g, const vl_op& op, const vl_instruction& instruction, const std::vector<Value>& earlier) {
  const vl_scalar immediate = instruction.immediate;
  switch (instruction.opcode) {
    case VL_LOAD:
      return g.load(op.inputs[immediate.i]);
    case VL_INDEX:
      return g.offsets(op.inputs[immediate.i]);
    case VL_SCALAR:
      return g.scalar(op.program.first_scalar + static_cast<std::int32_t>(immediate.i), instruction.dtype);
    case VL_CONSTANT:
      return backend::is_floating(instruction.dtype) ? g.real(static_cast<float>(immediate.f)) : g.integer(immediate.i);
    default:
      std::vector<Value> operands;
      for (const std::int32_t i : backend::operands(instruction)) {
        const bool is_condition = instruction.opcode == VL_WHERE && operands.empty();
        operands.push_back(is_condition ? earlier[i] : g.widen(earlier[i]));
      }
      if (backend::is_reduction(instruction.opcode)) return reduce(g, instruction.opcode, operands[0], op);
      return elementwise(g, instruction.opcode, operands);
  }
}

}  // namespace

void add_program(Graph& graph, const vl_op& op) {
  std::vector<Value> values;
  for (const vl_instruction& instruction : backend::instructions(op)) {
    values.push_back(graph.cast(compute(graph, op, instruction, values), instruction.dtype));
  }
  for (int i = 0; i < op.output_count; ++i) graph.store(op.outputs[i], values[op.program.results[i]]);
}

}  // namespace volute::metal
