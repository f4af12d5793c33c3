// How the tensor-core kernels divide their work.
//
// Groups that are too narrow for a matrix instruction are bundled, with zeros between their weights. A block owns a few
// whole bundles or a part of one, and takes one tile of cells after another. It keeps a tile's sources in shared
// memory, where each tap is only an offset, and loads the next tile's meanwhile.
#pragma once

#include "conv/geometry.cuh"

namespace volute::cuda::conv {

/// The channels of the source or the target.
struct Side {
  int channels;
  int width;    ///< The channels of a bundle.
  int part;     ///< How many of them a block takes, padded to suit the matrix instruction.
  int vector;   ///< How many a thread moves at once.
  int relayed;  ///< The bytes that the side's loop reads for each element, or 0 without a loop.

  [[nodiscard]] constexpr int parts() const { return divide_up(width, part); }
  [[nodiscard]] constexpr int vectors() const { return smaller(part, width) / vector; }
};

struct Tiles {
  Filter filter;
  Side source;
  Side target;
  int bundles;   ///< In a block.
  int cells[3];  ///< In a tile.
  int tall;      ///< A warp's sums are `tall` by `wide` matrices of 16 by 8. Their columns are the target's channels,
  int wide;      ///< and their rows are cells, or in the weight gradient, the source's channels under each tap.
  int warps;
  int resident;  ///< How many blocks should fit on a multiprocessor.

  [[nodiscard]] constexpr int threads() const { return warps * 32; }
  [[nodiscard]] constexpr int slabs() const { return divide_up(divide_up(source.channels, source.width), bundles); }
  /// How many blocks share a tile.
  [[nodiscard]] constexpr int columns() const { return slabs() * source.parts() * target.parts(); }
  [[nodiscard]] constexpr int runs(const Geometry& geometry, int axis) const {
    return filter.axes[axis].runs(geometry.target.sizes[axis], cells[axis]);
  }
  [[nodiscard]] constexpr int count(const Geometry& geometry) const {
    return geometry.batch * runs(geometry, 0) * runs(geometry, 1) * runs(geometry, 2);
  }

  [[nodiscard]] constexpr int volume() const { return cells[0] * cells[1] * cells[2]; }
  [[nodiscard]] constexpr int padded_volume() const { return align(volume(), filter.gradient != 0 ? 16 : 16 * tall); }
  /// How many targets a cell has.
  [[nodiscard]] constexpr int phases() const {
    return filter.axes[0].targets() * filter.axes[1].targets() * filter.axes[2].targets();
  }

  /// A source row is sorted by each column's remainder by the stride, so that neighbouring cells read neighbours.
  [[nodiscard]] constexpr int span(int axis) const { return filter.axes[axis].span(cells[axis]); }
  [[nodiscard]] constexpr int comb() const { return divide_up(span(2), filter.axes[2].sources()); }
  [[nodiscard]] constexpr int row_length() const { return comb() * filter.axes[2].sources(); }
  [[nodiscard]] constexpr int source_position(int z, int y, int x) const {
    return (z * span(1) + y) * row_length() + x % filter.axes[2].sources() * comb() + x / filter.axes[2].sources();
  }
  [[nodiscard]] constexpr int source_positions() const { return span(0) * span(1) * row_length(); }
  [[nodiscard]] constexpr int target_positions() const { return phases() * padded_volume(); }

  /// How many source channels make half of a matrix.
  [[nodiscard]] constexpr int chunk() const { return filter.gradient != 0 ? 8 : 16 / filter.element_bytes; }
  [[nodiscard]] constexpr int chunks() const { return source.part / chunk(); }
  /// How many matrices the chunks of all taps make. Each phase may end with half of one.
  [[nodiscard]] constexpr int matrices() const { return (filter.taps() * chunks() + phases()) / 2; }
  [[nodiscard]] constexpr int row_groups() const {
    return filter.gradient != 0 ? divide_up(matrices(), tall) : padded_volume() / (16 * tall);
  }
  [[nodiscard]] constexpr int column_groups() const { return target.part / (8 * wide); }
  /// How many warps' worth of sums a tile has.
  [[nodiscard]] constexpr int units() const { return phases() * bundles * column_groups() * row_groups(); }
  [[nodiscard]] constexpr int packed_words() const {
    return filter.gradient != 0 ? 0 : slabs() * bundles * target.parts() * target.part / 8 * matrices() * 64;
  }

  /// The bytes from one pixel to the next: an odd multiple of what a warp reads from each, to avoid bank conflicts.
  [[nodiscard]] constexpr int pitch(const Side& side) const {
    const int unit = chunk() * filter.element_bytes;
    return (bundles * side.part / chunk() | 1) * unit;
  }
  [[nodiscard]] constexpr int slots(const Side& side, int positions) const {
    return align(positions * bundles * side.vectors(), 16);
  }
  /// A tile, and room for what is on its way: the loop's operands, or without a loop, the next tile of an input.
  [[nodiscard]] constexpr int stage_bytes(const Side& side, int positions, bool input) const {
    const int tile = positions * pitch(side);
    return tile + (side.relayed == 0 && input ? tile : slots(side, positions) * side.vector * side.relayed);
  }
  [[nodiscard]] constexpr int source_bytes() const { return stage_bytes(source, source_positions(), true); }
  [[nodiscard]] constexpr int shared_bytes() const {
    return source_bytes() + stage_bytes(target, target_positions(), filter.gradient != 0);
  }
};

}  // namespace volute::cuda::conv
