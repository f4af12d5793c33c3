// How the tensor-core kernels move their tiles and multiply them. tiles.cuh describes the scheme.
#pragma once

#include "conv/operands.cuh"
#include "device/matrices.cuh"

constexpr int tall = tiling.tall;
constexpr int wide = tiling.wide;
constexpr int source_pitch = tiling.pitch(tiling.source);
constexpr int target_pitch = tiling.pitch(tiling.target);

/// What the tensor cores do not see of some f32 values.
template <int N>
DEVICE void remainders(const u32 (&words)[N], u32 (&rest)[N]) {
  UNROLL for (int i = 0; i < N; ++i) {
    rest[i] = __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(words[i] & 0xffffe000U));
  }
}

/// Adds a product with T's full accuracy.
DEVICE void multiply_add(f32 (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  if constexpr (sizeof(T) == 2) {
    mma<T>(sums, a, b);
  } else {
    u32 a_rest[4], b_rest[2];
    remainders(a, a_rest);
    remainders(b, b_rest);
    // Tensor cores round their sums towards zero, which would build up, so the long sum is kept outside them.
    f32 product[4] = {};
    mma<T>(product, a_rest, b);
    mma<T>(product, a, b_rest);
    mma<T>(product, a, b);
    UNROLL for (int i = 0; i < 4; ++i) sums[i] += product[i];
  }
}

/// A place in a box, from its row-major index.
struct Point {
  int z, y, x;

  DEVICE Point(u32 index, u32 height, u32 width)
      : z(index / width / height), y(index / width % height), x(index % width) {}
};

/// Where in the source tile a cell starts. The cells that pad a tile repeat its last.
DEVICE int cell_offset(int index) {
  const Point cell(smaller(index, tiling.volume() - 1), tiling.cells[1], tiling.cells[2]);
  const int row = tiling.source_position(cell.z * filter.axes[0].sources(), cell.y * filter.axes[1].sources(), 0);
  return (row + cell.x) * source_pitch;
}

/// How far from there a tap reads for one of the cell's targets, or -1 if it adds nothing to that target.
constexpr int tap_offset(int phase, int tap) {
  int place[3] = {};
  for (int axis = 2; axis >= 0; --axis) {
    const Axis along = filter.axes[axis];
    place[axis] = along.local_source(phase % along.targets(), tap % along.taps);
    if (place[axis] < 0) return -1;
    phase /= along.targets();
    tap /= along.taps;
  }
  return tiling.source_position(place[0], place[1], place[2]) * source_pitch;
}

/// The channels and tiles of this block.
struct Block {
  u32 row = blockIdx.x / tiling.columns();
  u32 rows = gridDim.x / tiling.columns();
  int target_start = blockIdx.x % tiling.target.parts() * tiling.target.part;
  int source_start = blockIdx.x / tiling.target.parts() % tiling.source.parts() * tiling.source.part;
  int first_bundle = blockIdx.x / (tiling.target.parts() * tiling.source.parts()) % tiling.slabs() * tiling.bundles;
};

/// The first source and target of a tile.
struct Corner {
  int sample;
  int source[3];
  int target[3];

  DEVICE Corner(const Geometry& geometry, u32 index) {
    UNROLL for (int axis = 2; axis >= 0; --axis) {
      const Axis along = filter.axes[axis];
      const u32 runs = tiling.runs(geometry, axis);
      const int phase = index % runs % along.pitch();
      const int cell = index % runs / along.pitch() * tiling.cells[axis];
      source[axis] = along.first_source(phase, cell);
      target[axis] = along.first_target(phase, cell);
      index /= runs;
    }
    sample = index;
  }
};

/// Sends a loop's per-element operands through shared memory, where they wait without holding registers.
template <class Loop, int V, int Slots, bool Arrived>
struct Relay : ChainAccess<Loop, V> {
  char* buffer;
  int slot;
  mutable int used = 0;

  template <int K, class U>
  DEVICE Pack<U, V> load() const {
    if constexpr (Loop::alignment(K) != Alignment::per_element) {
      return ChainAccess<Loop, V>::template load<K, U>();
    } else {
      char* waiting = buffer + used * Slots + slot * sizeof(Pack<U, V>);
      used += sizeof(Pack<U, V>);
      if constexpr (Arrived) return Pack<U, V>::load(waiting);
      copy_async<Pack<U, V>>(waiting, this->template pointer<K, U>());
      return {};
    }
  }
};

/// A thread's share of the source or target tile: the same few channels of every so many pixels.
template <class Loop, bool IsSource>
struct Share {
  static constexpr Side side = IsSource ? tiling.source : tiling.target;
  static constexpr int V = side.vector;
  static constexpr int positions = IsSource ? tiling.source_positions() : tiling.target_positions();
  static constexpr int pitch = tiling.pitch(side);
  static constexpr int columns = tiling.bundles * side.vectors();
  static constexpr int rows = tiling.threads() / columns;

  const Operands& operands;
  const Image& image;
  char* tile = shared + (IsSource ? 0 : tiling.source_bytes());
  bool exists;
  int channel;
  int offset;  ///< Of those channels in a pixel of the tile.

  DEVICE Share(const Operands& operands, const Geometry& geometry, const Block& block)
      : operands(operands), image(IsSource ? geometry.source : geometry.target) {
    const int bundle = threadIdx.x % columns / side.vectors();
    const int first = threadIdx.x % columns % side.vectors() * V;
    const int in_bundle = (IsSource ? block.source_start : block.target_start) + first;
    channel = (block.first_bundle + bundle) * side.width + in_bundle;
    exists = in_bundle < side.width && channel < side.channels;
    if (!exists) channel = 0;
    offset = (bundle * side.part + first) * sizeof(T);
  }

  /// Calls visit(position, place, inside) for each of the thread's pixels.
  template <int Unroll, class Visit>
  DEVICE void for_each(const Corner& corner, const Visit& visit) const {
    if (!exists || threadIdx.x >= rows * columns) return;
#pragma unroll Unroll
    for (int round = 0; round < divide_up(positions, rows); ++round) {
      const u32 position = threadIdx.x / columns + round * rows;
      int local[3];
      bool inside = locate(position, local);
      int pixel = corner.sample;
      UNROLL for (int axis = 0; axis < 3; ++axis) {
        const int along = (IsSource ? corner.source : corner.target)[axis] + local[axis] * filter.axes[axis].pitch();
        inside &= within(along, image.sizes[axis]);
        pixel = pixel * image.sizes[axis] + along;
      }
      const Place place{i64(pixel) * side.channels + channel, sample_of(image, pixel)};
      if (positions % rows == 0 || position < positions) visit(position, place, inside);
    }
  }

  /// The local place of a position in the tile, and whether it is more than padding.
  static DEVICE bool locate(u32 position, int (&local)[3]) {
    if constexpr (IsSource) {
      const Point point(position, tiling.span(1), tiling.row_length());
      local[0] = point.z;
      local[1] = point.y;
      local[2] = u32(point.x) % tiling.comb() * filter.axes[2].sources() + u32(point.x) / tiling.comb();
      return tiling.row_length() == tiling.span(2) || local[2] < tiling.span(2);
    } else {
      const Point phase(position / tiling.padded_volume(), filter.axes[1].targets(), filter.axes[2].targets());
      const Point cell(position % tiling.padded_volume(), tiling.cells[1], tiling.cells[2]);
      local[0] = cell.z * filter.axes[0].targets() + phase.z;
      local[1] = cell.y * filter.axes[1].targets() + phase.y;
      local[2] = cell.x * filter.axes[2].targets() + phase.x;
      return cell.z < tiling.cells[0];
    }
  }

  DEVICE char* at(int position) const { return tile + position * pitch + offset; }

  /// Starts the loop's operands on their way, or once they have arrived, returns them.
  template <bool Arrived>
  DEVICE auto relay(int position, Place place) const {
    using Access = Relay<Loop, V, tiling.slots(side, positions), Arrived>;
    const int slot = position * columns + threadIdx.x % columns;
    return Loop::template Lanes<V>::fetch(Access{{operands, channel, place}, tile + positions * pitch, slot});
  }

  DEVICE void request_operands(const Corner& corner) const {
    for_each<4>(corner, [&](int position, Place place, bool inside) {
      if (inside) relay<false>(position, place);
    });
  }
};

template <class Input, bool IsSource>
class Stage;

/// Brings an input's tiles into shared memory.
template <class Loop, bool IsSource>
class Stage<ChainInput<Loop>, IsSource> {
  using Mine = Share<Loop, IsSource>;
  using Vector = Pack<T, Mine::V>;

 public:
  DEVICE Stage(const Operands& operands, const Geometry& geometry, const Block& block)
      : share_(operands, geometry, block), reader_(operands, share_.channel) {}

  /// Starts to load the tile after the current one.
  DEVICE void request(const Corner& corner) const {
    if constexpr (Loop::plain) {
      const T* input = ChainInput<Loop>::address(share_.operands);
      share_.template for_each<8>(corner, [&](int position, Place place, bool inside) {
        copy_async<Vector>(share_.at(position) + (spare - current_), input + (inside ? place.offset : 0), inside);
      });
    } else {
      share_.request_operands(corner);
    }
  }

  /// Makes that tile current, once this thread's copies have arrived. Other threads see it after a barrier.
  DEVICE const char* receive(const Corner& corner) {
    if constexpr (Loop::plain) {
      current_ = spare - current_;
    } else {
      share_.template for_each<2>(corner, [&](int position, Place place, bool inside) {
        (inside ? reader_.apply(share_.template relay<true>(position, place)) : Vector{}).store(share_.at(position));
      });
    }
    return share_.tile + current_;
  }

 private:
  static constexpr int spare = Mine::positions * Mine::pitch;
  Mine share_;
  typename ChainInput<Loop>::template Reader<Mine::V> reader_;
  int current_ = 0;
};

/// The channels that pad a bundle are never written, and must be zero.
DEVICE void clear_shared() {
  constexpr auto padded = [](const Side& side) {
    return side.width % side.part != 0 || side.channels % side.width != 0;
  };
  if constexpr (padded(tiling.source)) {
    for (int i = threadIdx.x * 16; i < tiling.source_bytes(); i += tiling.threads() * 16)
      Pack<u32, 4>{}.store(shared + i);
    __syncthreads();
  }
}
