#include "graph.hpp"

#include <volute/backend/plugin.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace volute::metal {
namespace {

// How a tensor lies in its span.
struct Placement {
  Span span;
  Sizes shape;  // With 1 where it repeats.
  Sizes order;  // Its axes, from the outermost in memory.
  bool dense = true;

  explicit Placement(const vl_tensor& tensor)
      : span{tensor.slot, tensor.dtype, 0, 1}, shape(shape_of(tensor)), order(shape.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) { return tensor.strides[axis]; });
    for (int i = tensor.rank - 1; i >= 0; --i) {
      const int64_t axis = order[i];
      const int64_t stride = tensor.strides[axis];
      if (stride == 0) shape[axis] = 1;
      dense = dense && (shape[axis] == 1 || stride == span.count);
      span.first += std::min<int64_t>(stride * (shape[axis] - 1), 0);
      span.count += std::abs(stride) * (shape[axis] - 1);
    }
  }
};

Sizes permuted(const Sizes& shape, const Sizes& order) {
  Sizes result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

Sizes joint_shape(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(), [](int64_t x, int64_t y) { return std::max(x, y); });
  return a;
}

Sizes resized(Sizes shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

// MPSGraph does not gather or scatter single bytes.
vl_dtype movable(vl_dtype dtype) { return backend::size_of(dtype) == 1 ? VL_I32 : dtype; }

}  // namespace

vl_tensor dense(vl_tensor tensor, const Sizes& shape) {
  tensor.rank = static_cast<std::int32_t>(shape.size());
  std::ranges::copy(shape, tensor.shape);
  std::exclusive_scan(shape.rbegin(), shape.rend(), std::reverse_iterator(tensor.strides + tensor.rank), int64_t{1},
                      std::multiplies());
  return tensor;
}

api::MPSDataType data_type(vl_dtype dtype) {
  using namespace api;
  if (dtype == VL_F64) throw std::invalid_argument("Metal has no f64");
  return std::array{MPSDataTypeFloat32, MPSDataTypeBFloat16, MPSDataTypeFloat16, MPSDataType{},
                    MPSDataTypeInt64,   MPSDataTypeInt32,    MPSDataTypeUInt8,   MPSDataTypeBool}[dtype];
}

Id list(const std::vector<Id>& objects) { return api::array(objects.data(), objects.size()); }

Id list(const Sizes& numbers) {
  std::vector<Id> objects(numbers.size());
  std::ranges::transform(numbers, objects.begin(), api::number);
  return list(objects);
}

void Graph::check_size(const Sizes& shape) {
  if (count_of(shape) > max_elements) throw backend::Unsupported("MPSGraph takes no tensor of 2^31 elements or more");
}

Value Graph::feed(const Span& span, Port::Kind kind) {
  Value flat = make(span.dtype, {span.count}, api::placeholder, list(Sizes{span.count}), data_type(span.dtype));
  feeds.push_back({flat.tensor, span, kind});
  return flat;
}

Value Graph::load(const vl_tensor& tensor, Port::Kind kind) {
  const Placement place(tensor);
  const Value flat = feed(place.span, kind);
  if (!place.dense) {
    const Value index = reshape(offsets(tensor, -place.span.first), {count_of(place.shape)});
    return reshape(gather(flat, 0, index), place.shape);
  }
  Sizes inverse(place.order.size());
  for (int i = 0; i < tensor.rank; ++i) inverse[place.order[i]] = i;
  return transpose(reshape(flat, permuted(place.shape, place.order)), inverse);
}

void Graph::store(const vl_tensor& tensor, const Value& values) {
  const Placement place(tensor);
  const Sizes flat{count_of(place.shape)};
  Value result = broadcast(cast(values, tensor.dtype), place.shape);
  if (place.dense) {
    result = reshape(transpose(result, place.order), flat);
  } else {
    // The whole span is written, so what lies in its gaps passes through the graph.
    const Value index = reshape(offsets(tensor, -place.span.first), flat);
    result =
        scatter(feed(place.span, Port::Kind::memory), 0, index, reshape(result, flat), api::MPSGraphScatterModeSet);
  }
  // A result must be a tensor of its own, even where it repeats a feed or another result.
  results.push_back({apply(api::identity, result).tensor, place.span});
}

Value Graph::offsets(const vl_tensor& tensor, int64_t start) {
  Value sum = reshape(integer(start), Sizes(tensor.rank, 1));
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.strides[axis] == 0) continue;
    sum =
        apply(api::add, sum, apply(api::multiply, coordinates(shape_of(tensor), axis), integer(tensor.strides[axis])));
  }
  return sum;
}

Value Graph::scalar(std::int32_t index, vl_dtype dtype) {
  return feed({index, backend::is_floating(dtype) ? VL_F32 : VL_I64, 0, 1}, Port::Kind::scalar);
}

Value Graph::constant(const void* data, vl_dtype dtype, const Sizes& shape) {
  Id bytes = api::data(data, count_of(shape) * backend::size_of(dtype));
  return {api::constant(graph_, bytes, list(shape), data_type(dtype)), dtype, shape};
}

Value Graph::coordinates(const Sizes& shape, int axis) {
  const Sizes line = resized(Sizes(shape.size(), 1), axis, shape[axis]);
  return widen(make(VL_I32, line, api::coordinates, axis, list(line)));
}

Value Graph::cast(const Value& x, vl_dtype dtype) {
  if (x.dtype == dtype) return x;
  const bool floating = backend::is_floating(x.dtype);
  if (dtype == VL_BOOL) return compare(api::not_equal, widen(x), floating ? real(0) : integer(0));
  // Narrow integers wrap, where a direct conversion might saturate.
  if (floating && (dtype == VL_I32 || dtype == VL_U8)) return cast(cast(x, VL_I64), dtype);
  return make(dtype, x.shape, api::cast, x.tensor, data_type(dtype));
}

Value Graph::reshape(const Value& x, const Sizes& shape) {
  return x.shape == shape ? x : make(x.dtype, shape, api::reshape, x.tensor, list(shape));
}

Value Graph::transpose(const Value& x, const Sizes& order) {
  const Sizes shape = permuted(x.shape, order);
  Sizes moved = order;
  std::erase_if(moved, [&](int64_t axis) { return x.shape[axis] == 1; });
  return std::ranges::is_sorted(moved) ? reshape(x, shape)
                                       : make(x.dtype, shape, api::transpose, x.tensor, list(order));
}

Value Graph::broadcast(const Value& x, const Sizes& shape) {
  if (count_of(x.shape) == count_of(shape)) return reshape(x, shape);
  return make(x.dtype, shape, api::broadcast, x.tensor, list(shape));
}

Value Graph::apply(const Method<api::Unary>& op, const Value& x) { return make(x.dtype, x.shape, op, x.tensor); }

Value Graph::apply(const Method<api::Binary>& op, const Value& a, const Value& b) {
  return make(a.dtype, joint_shape(a.shape, b.shape), op, a.tensor, b.tensor);
}

Value Graph::compare(const Method<api::Binary>& op, const Value& a, const Value& b) {
  return make(VL_BOOL, joint_shape(a.shape, b.shape), op, a.tensor, b.tensor);
}

Value Graph::is_nan(const Value& x) { return make(VL_BOOL, x.shape, api::is_nan, x.tensor); }

Value Graph::select(const Value& condition, const Value& a, const Value& b) {
  const Sizes shape = joint_shape(condition.shape, joint_shape(a.shape, b.shape));
  return make(a.dtype, shape, api::select, condition.tensor, a.tensor, b.tensor);
}

Value Graph::reduce(const Method<api::AlongAxis>& op, const Value& x, int axis) {
  return make(x.dtype, resized(x.shape, axis, 1), op, x.tensor, axis);
}

Value Graph::greatest(const Value& x, int axis) {
  return reduce(backend::is_floating(x.dtype) ? api::greatest_or_nan : api::greatest, x, axis);
}

Value Graph::first_greatest(const Value& x, int axis, const Value& places) {
  Value wins = compare(api::equal, x, greatest(x, axis));
  if (backend::is_floating(x.dtype)) wins = apply(api::logical_or, wins, is_nan(x));
  return reduce(api::least, select(wins, places, integer(max_elements)), axis);
}

Value Graph::gather(const Value& x, int axis, const Value& index) {
  const Sizes shape = resized(joint_shape(x.shape, index.shape), axis, index.shape[axis]);
  const Value source = broadcast(cast(x, movable(x.dtype)), resized(shape, axis, x.shape[axis]));
  const Value places = broadcast(cast(index, VL_I32), shape);
  return cast(make(source.dtype, shape, api::gather, axis, source.tensor, places.tensor), x.dtype);
}

Value Graph::scatter(const Value& base, int axis, const Value& index, const Value& x, api::MPSGraphScatterMode mode) {
  const vl_dtype dtype = movable(base.dtype);
  const Value places = broadcast(cast(index, VL_I32), x.shape);
  return cast(
      make(dtype, base.shape, api::scatter, axis, cast(base, dtype).tensor, cast(x, dtype).tensor, places.tensor, mode),
      base.dtype);
}

Id Graph::compile(Id device) const {
  std::vector<Id> placeholders;
  std::vector<Id> types;
  std::vector<Id> targets;
  for (const Port& port : feeds) {
    placeholders.push_back(port.tensor);
    types.push_back(api::shaped_type(list(Sizes{port.span.count}), data_type(port.span.dtype)));
  }
  std::ranges::transform(results, std::back_inserter(targets), &Port::tensor);
  // The default level may move work to the Neural Engine, which has no f32.
  Id compilation = api::compilation();
  api::set_optimization(compilation, api::MPSGraphOptimizationLevel0);
  return api::compile(graph_, api::graph_device(device), api::dictionary(list(types), list(placeholders)),
                      list(targets), nullptr, compilation);
}

}  // namespace volute::metal
