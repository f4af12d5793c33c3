// Locates the strided tensors of a map or reduce, from the constants that loops/nest.cpp defines.
#pragma once

constexpr int V = lane_count;
constexpr int inner = rank - 1;
/// Whether a thread's lanes lie in one row. Otherwise each has a row of its own.
constexpr bool lanes_share_row = looped_axes >> inner & 1;

using Lanes = Program::Lanes<V>;

struct Sizes {
  i64 fixed_count;
  i64 looped_count;
  i64 row_length;
  i64 shape[rank];  ///< The innermost counts groups of lanes.
  i64 strides[pattern_count][rank];
};

struct Access {
  const Operands& operands;
  const Sizes& sizes;
  Index coordinates[rank] = {};

  /// Goes to a row-major place along the looped axes, or along the fixed ones.
  template <bool Looped>
  DEVICE Access at(Index place) const {
    constexpr int axes = Looped ? looped_axes : ~looped_axes;
    Access result = *this;
    UNROLL for (int axis = inner; axis >= 0; --axis) {
      if ((axes >> axis & 1) == 0) continue;
      const bool outermost = (axes & ((1 << axis) - 1)) == 0;
      const Index rest = outermost ? 0 : place / Index(sizes.shape[axis]);
      result.coordinates[axis] = (place - rest * Index(sizes.shape[axis])) * (axis == inner ? V : 1);
      place = rest;
    }
    return result;
  }

  template <int K>
  DEVICE i64 stride(int axis) const {
    constexpr auto tensor = tensors[K];
    if ((tensor.moves >> axis & 1) == 0) return 0;
    return axis == inner && tensor.packs ? 1 : sizes.strides[tensor.pattern][axis];
  }
  template <int K>
  DEVICE Indices index() const {
    i64 offsets[2] = {};  // Apart, so that the fixed axes' share leaves the loop.
    UNROLL for (int axis = 0; axis < rank; ++axis) offsets[looped_axes >> axis & 1] +=
        coordinates[axis] * stride<K>(axis);
    return {offsets[0] + offsets[1], stride<K>(inner)};
  }
  template <int K, class T>
  DEVICE T* pointer() const {
    return static_cast<T*>(operands.tensors[K]) + index<K>().first;
  }

  DEVICE Scalar scalar(int i) const { return operands.scalars[i]; }
  template <int K, class T>
  DEVICE Pack<T, V> load() const {
    constexpr bool packs = tensors[K].packs;
    return packs ? Pack<T, V>::load(pointer<K, T>()) : Pack<T, V>::gather(pointer<K, T>(), stride<K>(inner));
  }
  template <int K>
  DEVICE auto use(const auto& loaded) const {
    return loaded;
  }
  template <int K, class T>
  DEVICE void store(const Pack<T, V>& values) const {
    if constexpr (tensors[K].packs) {
      values.store(pointer<K, T>());
    } else {
      values.scatter(pointer<K, T>(), stride<K>(inner));
    }
  }
};
