// The ops that work along one axis.
#include "graph.hpp"

namespace volute::metal {
namespace {

// MPSGraph's sorts and scans assert on an axis that is not among the last four, so tensors are folded to
// [outer, axis, inner].
constexpr int axis = 1;

Value lines_of(Graph& g, const vl_op& op, const vl_tensor& tensor) {
  const Sizes shape = shape_of(tensor);
  const auto middle = shape.begin() + op.axis;
  return g.reshape(g.broadcast(g.load(tensor), shape),
                   {count_of({shape.begin(), middle}), *middle, count_of({middle + 1, shape.end()})});
}

Value clamped_index(Graph& g, const vl_op& op, int64_t size) {
  const Value index = lines_of(g, op, op.inputs[1]);
  return g.apply(api::minimum, g.apply(api::maximum, index, g.integer(0)), g.integer(size - 1));
}

// Integers of at most 32 bits that order as x does, the least significant first.
std::vector<Value> digits(Graph& g, const Value& x) {
  if (x.dtype == VL_I64) {
    return {g.apply(api::bit_and, x, g.integer(UINT32_MAX)), g.apply(api::shift_right, x, g.integer(32))};
  }
  const Value wide = g.widen(x);
  if (wide.dtype == VL_I64) return {wide};
  const Value bits = g.widen(g.make(VL_I32, x.shape, api::reinterpret, wide.tensor, data_type(VL_I32)));
  const Value size = g.apply(api::bit_and, bits, g.integer(INT32_MAX));
  const Value number = g.select(g.compare(api::less, bits, g.integer(0)), g.apply(api::negative, size), size);
  return {g.select(g.is_nan(wide), g.integer(INT32_MAX), number)};
}

// MPSGraph's sort promises no order for equals or NaN, so it only ever gets distinct integers.
Value argsort(Graph& g, const Value& x, bool descending) {
  const Value places = g.coordinates(x.shape, axis);
  const Value scale = g.integer(descending ? -x.shape[axis] : x.shape[axis]);
  Value order = places;
  for (const Value& digit : digits(g, x)) {
    const Value keys = g.apply(api::add, g.apply(api::multiply, g.gather(digit, axis, order), scale), places);
    order = g.gather(order, axis, g.make(VL_I32, x.shape, api::argsort, keys.tensor, axis));
  }
  return order;
}

Value compute(Graph& g, const vl_op& op) {
  const vl_tensor& y = op.outputs[0];
  const Value x = lines_of(g, op, op.inputs[0]);
  if (op.kind == VL_GATHER) return g.gather(x, axis, clamped_index(g, op, x.shape[axis]));
  if (op.kind == VL_SCATTER_ADD) {
    const Value base = g.cast(lines_of(g, op, y), backend::is_floating(y.dtype) ? VL_F32 : VL_I32);
    return g.scatter(base, axis, clamped_index(g, op, base.shape[axis]), x, api::MPSGraphScatterModeAdd);
  }
  if (op.kind == VL_CUMSUM) {
    const Value wide = g.widen(x);
    return g.make(wide.dtype, x.shape, api::cumulative_sum, wide.tensor, axis);
  }
  const int64_t count = y.shape[op.axis];
  return g.make(VL_I64, {x.shape[0], count, x.shape[2]}, api::slice, argsort(g, x, op.descending != 0).tensor, axis, 0,
                count);
}

}  // namespace

void add_lines(Graph& g, const vl_op& op) {
  g.store(op.outputs[0], g.reshape(compute(g, op), shape_of(op.outputs[0])));
}

}  // namespace volute::metal
