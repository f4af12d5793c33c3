// The stand-in's MPSGraph: tensors that know how to compute their values.
#pragma once

#include "metal.hpp"

namespace stand_in {

/// A floating type's values are held exactly in `real`, and all others in `integer`.
union Cell {
  double real;
  Int integer;
};
using Cells = std::vector<Cell>;

inline bool is_floating(api::MPSDataType type) { return (static_cast<std::uint32_t>(type) & 0x10000000) != 0; }
/// Rounds or wraps values to what the type can hold.
Cells fitted(Cells cells, api::MPSDataType type);

/// The values of an op's inputs.
struct Operands {
  std::vector<const Cells*> values;
  const Cells& operator[](std::size_t i) const { return *values[i]; }
};

struct Graph;

struct Tensor : Instance<Tensor> {
  static constexpr const char* name = "MPSGraphTensor";
  const Graph* graph = nullptr;
  api::MPSDataType type{};
  Sizes shape;
  std::vector<Ref<Tensor>> inputs;
  std::function<Cells(const Operands&)> compute;  ///< Empty for a placeholder.
  bool is_filter = false;                         ///< Whether a convolution's weights come from it.
};

struct Graph : Instance<Graph> {
  static constexpr const char* name = "MPSGraph";
  std::vector<Ref<Tensor>> tensors;

  /// The result of `compute` is fitted to the type.
  Id add(api::MPSDataType type, const Sizes& shape, const std::vector<Ref<Tensor>>& inputs,
         std::function<Cells(const Operands&)> compute);
};

/// Row-major.
Sizes strides_of(const Sizes& shape);
/// The cells at each index of a shape, by these strides.
Cells strided(const Cells& cells, const Sizes& shape, const Sizes& strides, Int first = 0);
/// The shape to which two broadcast.
Sizes joint_shape(const Sizes& a, const Sizes& b);
Cells broadcast(const Cells& cells, const Sizes& from, const Sizes& to);

}  // namespace stand_in
