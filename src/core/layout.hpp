// Where a tensor's elements lie in memory.
#pragma once

#include <volute/shape.hpp>

#include <cstdint>
#include <optional>

namespace volute {

/// Element [i, j, ...] lies at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
struct Layout {
  Shape shape;
  Ints strides;
  std::int64_t offset = 0;

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// These three make dense layouts. They refuse negative sizes, and more than 2^56 elements.
Layout row_major(const Shape& shape);
/// Axis 1 is innermost.
Layout channels_last(const Shape& shape);
/// `order` lists the axes from the outermost to the innermost.
Layout dense(const Shape& shape, const Ints& order);

/// The axes from the outermost in memory to the innermost. Those that do not move keep their places.
Ints memory_order(const Layout& layout);
/// Whether two layouts of one shape step alike, whatever their offsets and the strides of their axes of size 1.
bool same_steps(const Layout& a, const Layout& b);
/// Whether the elements fill a span of memory, each once, in some order of the axes.
bool is_dense(const Layout& layout);

Layout permuted(const Layout& layout, const Ints& axes);
/// The layout repeated to fill a shape that it broadcasts to.
Layout broadcast_to(const Layout& layout, const Shape& shape);
/// The same elements in another shape, if strides can describe them.
std::optional<Layout> reshaped(const Layout& layout, const Shape& shape);

/// The shape that both broadcast to. Throws, naming `op`, if there is none.
Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);
/// An axis that may count from the end, as an index. Throws, naming `op`, if it is out of range.
int wrap_axis(const char* op, std::int64_t axis, int rank);

}  // namespace volute
