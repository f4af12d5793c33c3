// Builds an MPSGraph. A bad shape there ends in a failed assertion, so each value carries its own.
#pragma once

#include <volute/backend/task.hpp>

#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "api.hpp"

namespace volute::metal {

using std::int64_t;
using Sizes = std::vector<int64_t>;

/// MPSGraph counts elements in 32 bits.
inline constexpr int64_t max_elements = INT32_MAX;

inline int64_t count_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}
inline Sizes shape_of(const vl_tensor& tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }

/// A dense tensor's memory, seen in another shape.
vl_tensor dense(vl_tensor tensor, const Sizes& shape);

api::MPSDataType data_type(vl_dtype dtype);
/// NSArrays.
Id list(const std::vector<Id>& objects);
Id list(const Sizes& numbers);

struct Value {
  Id tensor;
  vl_dtype dtype;
  Sizes shape;
};

/// The stretch of a slot's memory that holds a tensor. The graph sees it as one axis.
struct Span {
  std::int32_t slot;
  vl_dtype dtype;
  int64_t first;  ///< In elements from the binding. It is negative where a stride is.
  int64_t count;

  [[nodiscard]] std::size_t bytes() const { return count * backend::size_of(dtype); }
};

/// A placeholder or a result, and where a launch has it.
struct Port {
  enum class Kind : std::uint8_t { memory, filter, scalar };

  Id tensor;
  Span span;  ///< A scalar's slot is its place among the launch's scalars.
  Kind kind = Kind::memory;
};

class Graph {
 public:
  /// A tensor's values. Axes along which it repeats have size 1.
  Value load(const vl_tensor& tensor, Port::Kind kind = Port::Kind::memory);
  /// Converts and broadcasts values into a tensor.
  void store(const vl_tensor& tensor, const Value& values);
  /// The sum of index times stride, in i64, plus `start`.
  Value offsets(const vl_tensor& tensor, int64_t start = 0);
  /// One of the launch's scalars, as f32 or i64.
  Value scalar(std::int32_t index, vl_dtype dtype);

  Value constant(const void* data, vl_dtype dtype, const Sizes& shape);
  Value real(float number) { return constant(&number, VL_F32, {1}); }
  Value integer(int64_t number) { return constant(&number, VL_I64, {1}); }
  /// Each element's index along an axis, in i64. The other axes have size 1.
  Value coordinates(const Sizes& shape, int axis);

  /// As VL_CAST does.
  Value cast(const Value& x, vl_dtype dtype);
  /// To the type that instructions compute in: f32, or i64.
  Value widen(const Value& x) { return cast(x, backend::is_floating(x.dtype) ? VL_F32 : VL_I64); }
  Value reshape(const Value& x, const Sizes& shape);
  Value transpose(const Value& x, const Sizes& order);
  Value broadcast(const Value& x, const Sizes& shape);

  /// Elementwise ops. Operands have one dtype, and broadcast.
  Value apply(const Method<api::Unary>& op, const Value& x);
  Value apply(const Method<api::Binary>& op, const Value& a, const Value& b);
  Value compare(const Method<api::Binary>& op, const Value& a, const Value& b);
  Value is_nan(const Value& x);
  Value select(const Value& condition, const Value& a, const Value& b);

  /// The axis stays, with size 1.
  Value reduce(const Method<api::AlongAxis>& op, const Value& x, int axis);
  /// The greatest along an axis, or NaN.
  Value greatest(const Value& x, int axis);
  /// The least of the places at which x is its greatest or NaN. MPSGraph's own argmax promises no rule for ties.
  Value first_greatest(const Value& x, int axis, const Value& places);
  /// x and the index agree in size along the other axes, or have size 1 there.
  Value gather(const Value& x, int axis, const Value& index);
  Value scatter(const Value& base, int axis, const Value& index, const Value& x, api::MPSGraphScatterMode mode);

  /// Any op whose result the caller describes.
  template <class Op, class... Arguments>
  Value make(vl_dtype dtype, const Sizes& shape, const Op& op, Arguments... arguments) {
    check_size(shape);
    return {op(graph_, arguments..., nullptr), dtype, shape};
  }

  /// The executable. It orders feeds and results as it likes.
  [[nodiscard]] Id compile(Id device) const;

  std::vector<Port> feeds;
  std::vector<Port> results;

 private:
  static void check_size(const Sizes& shape);
  Value feed(const Span& span, Port::Kind kind);

  Id graph_ = api::graph();
};

/// Each adds an op of its kinds to a graph, from its loads to its stores.
void add_program(Graph& graph, const vl_op& op);
void add_matmul(Graph& graph, const vl_op& op);
void add_conv(Graph& graph, const vl_op& op);
void add_pool(Graph& graph, const vl_op& op);
void add_lines(Graph& graph, const vl_op& op);

}  // namespace volute::metal
