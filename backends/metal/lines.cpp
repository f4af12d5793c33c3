// The ops that work along one axis.
#include "graph.hpp"

namespace volute::metal {
namespace {

Value whole(Graph& g, const vl_tensor& tensor) { return g.broadcast(g.load(tensor), shape_of(tensor)); }

Value clamped_index(Graph& g, const vl_tensor& index, int64_t size) {
  return g.apply(api::minimum, g.apply(api::maximum, g.load(index), g.integer(0)), g.integer(size - 1));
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
Value argsort(Graph& g, const Value& x, int axis, bool descending) {
  const Value places = g.coordinates(x.shape, axis);
  const Value scale = g.integer(descending ? -x.shape[axis] : x.shape[axis]);
  Value order = places;
  for (const Value& digit : digits(g, x)) {
    const Value keys = g.apply(api::add, g.apply(api::multiply, g.gather(digit, axis, order), scale), places);
    order = g.gather(order, axis, g.make(VL_I32, x.shape, api::argsort, keys.tensor, axis));
  }
  return order;
}

}  // namespace

void add_lines(Graph& g, const vl_op& op) {
  const vl_tensor& y = op.outputs[0];
  const Value x = whole(g, op.inputs[0]);
  const int axis = op.axis;
  if (op.kind == VL_GATHER) {
    g.store(y, g.gather(x, axis, clamped_index(g, op.inputs[1], x.shape[axis])));
  } else if (op.kind == VL_SCATTER_ADD) {
    const vl_dtype sum = backend::is_floating(y.dtype) ? VL_F32 : VL_I32;
    g.store(y, g.scatter(g.cast(whole(g, y), sum), axis, clamped_index(g, op.inputs[1], y.shape[axis]), x,
                         api::MPSGraphScatterModeAdd));
  } else if (op.kind == VL_CUMSUM) {
    const Value wide = g.widen(x);
    g.store(y, g.make(wide.dtype, x.shape, api::cumulative_sum, wide.tensor, axis));
  } else {
    const Value order = argsort(g, x, axis, op.descending != 0);
    g.store(y, g.make(VL_I64, shape_of(y), api::slice, order.tensor, axis, 0, y.shape[axis]));
  }
}

}  // namespace volute::metal
