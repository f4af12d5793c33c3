// How a kernel reads its inputs and writes its output, with the task's loops applied on the way.
//
// codegen/chain.cpp defines `Operands`, and `Input0`, `Input1` and `Output` from the templates here, also for a task
// with no loops. A thread makes a Reader or Writer for V consecutive channels, which loads the per-channel operands
// once, and uses it for many pixels. V is a power of two that divides the channel count.
//
//   extern "C" __global__ void forward(const __grid_constant__ Operands operands, Output::Partial* partials, ...) {
//     begin_kernel();
//     const Input0::Reader<8> x(operands, channel);
//     Output::Writer<8> y(operands, channel);
//     for (...) y.write({offset, sample}, Pack<T, 8>::of(sums of x.read({offset, sample})));
//     y.store_partials(scratch, partials + blockIdx.x * channels, ...);
//   }
#pragma once

#include "device/program.cuh"

/// The first of V elements in a dense [batch, pixels, channels] tensor.
struct Place {
  i64 offset;  ///< In elements, channel included.
  int sample;  ///< Few loops use it, and otherwise computing it costs nothing.
};

enum class Alignment { uniform, per_channel, per_sample, per_sample_channel, per_element, given };

/// Locates the tensors of a chain's loop for its generated program. `given` is the op's own input or output.
template <class Loop, int V>
struct ChainAccess {
  const Operands& operands;
  int channel;
  Place place;
  Pack<typename Loop::Element, V>* given;

  template <int K>
  static constexpr int step = Loop::alignment(K) != Alignment::uniform && Loop::alignment(K) != Alignment::per_sample;

  template <int K>
  DEVICE i64 offset() const {
    constexpr Alignment alignment = Loop::alignment(K);
    if (alignment == Alignment::per_channel) return channel;
    if (alignment == Alignment::per_sample) return place.sample;
    if (alignment == Alignment::per_sample_channel) return i64(place.sample) * Loop::channels + channel;
    return alignment == Alignment::uniform ? 0 : place.offset;
  }
  template <int K, class T>
  DEVICE T* pointer() const {
    return static_cast<T*>(operands.tensors[Loop::first_tensor + K]) + offset<K>();
  }

  DEVICE Scalar scalar(int i) const { return operands.scalars[Loop::first_scalar + i]; }
  template <int K>
  DEVICE Indices index() const {
    return {offset<K>(), step<K>};
  }
  template <int K, class T>
  DEVICE Pack<T, V> load() const {
    if constexpr (Loop::alignment(K) == Alignment::given) {
      return {};
    } else {
      return step<K> ? Pack<T, V>::load(pointer<K, T>()) : Pack<T, V>::gather(pointer<K, T>(), 0);
    }
  }
  template <int K, class T>
  DEVICE Pack<T, V> use(const Pack<T, V>& loaded) const {
    if constexpr (Loop::alignment(K) == Alignment::given) {
      return *given;
    } else {
      return loaded;
    }
  }
  template <int K, class T>
  DEVICE void store(const Pack<T, V>& values) const {
    if constexpr (Loop::alignment(K) == Alignment::given) {
      *given = values;
    } else {
      values.store(pointer<K, T>());
    }
  }
};

/// Takes the loop's one per-element tensor from a pack that the kernel has copied already.
template <class Loop, int V>
struct CopiedAccess : ChainAccess<Loop, V> {
  template <int K, class T>
  DEVICE Pack<T, V> load() const {
    if constexpr (Loop::alignment(K) == Alignment::per_element) {
      return *this->given;
    } else {
      return ChainAccess<Loop, V>::template load<K, T>();
    }
  }
};

/// Brings the per-element tensors into the second-level cache, and loads nothing.
template <class Loop, int V>
struct PrefetchAccess : ChainAccess<Loop, V> {
  template <int K, class T>
  DEVICE Pack<T, V> load() const {
    if constexpr (Loop::alignment(K) == Alignment::per_element) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(this->template pointer<K, T>()));
    }
    return {};
  }
};

template <class Loop>
struct ChainInput {
  using Element = typename Loop::Element;
  /// Whether there is no loop. The input can then be copied from address(), as cp.async does.
  static constexpr bool plain = Loop::plain;
  /// With a loop, it is that of the first per-element tensor.
  static DEVICE const Element* address(const Operands& operands) {
    constexpr int first = [] {
      int k = 0;
      while (k + 1 < Loop::tensor_count && Loop::alignment(k) != Alignment::per_element) ++k;
      return k;
    }();
    return static_cast<const Element*>(operands.tensors[Loop::first_tensor + first]);
  }

  /// Read only elements that exist: padding is zero, and does not pass through the loop.
  template <int V>
  class Reader {
    using Lanes = typename Loop::template Lanes<V>;
    using Access = ChainAccess<Loop, V>;

   public:
    /// The per-element operands as they are in memory. Fetch several before using any, to keep loads in flight.
    using Fetched = typename Lanes::Fetched;

    DEVICE Reader(const Operands& operands, int channel) : operands_(operands), channel_(channel) {
      lanes_.begin(Access{operands, channel});
    }
    DEVICE Fetched fetch(Place place) const { return Lanes::fetch(Access{operands_, channel_, place}); }
    DEVICE Pack<Element, V> apply(const Fetched& fetched) const {
      if constexpr (plain) {
        return fetched.t0;
      } else {
        Pack<Element, V> result;
        Lanes(lanes_).template step<0>(Access{operands_, channel_, {}, &result}, fetched, {});
        return result;
      }
    }
    DEVICE Pack<Element, V> read(Place place) const { return apply(fetch(place)); }

    /// For a loop with no other per-element tensor than the one at address(), which is of Elements.
    DEVICE Pack<Element, V> apply(Place place, Pack<Element, V> copied) const {
      return apply(Lanes::fetch(CopiedAccess<Loop, V>{{operands_, channel_, place, &copied}}));
    }

   private:
    const Operands& operands_;
    int channel_;
    Lanes lanes_;
  };
};

template <class Loop>
struct ChainOutput {
  using Element = typename Loop::Element;
  static constexpr bool reduces = Loop::reduces;
  /// The reductions of one channel over some pixels. `Partial{}` has seen none, and `a.merge(b)` adds b's to a's.
  using Partial = typename Loop::Partial0;

  /// Write each element once. This stores the op's output too, if it is wanted.
  template <int V>
  class Writer {
    using Lanes = typename Loop::template Lanes<V>;
    using Access = ChainAccess<Loop, V>;

   public:
    using Fetched = typename Lanes::Fetched;

    DEVICE Writer(const Operands& operands, int channel) : operands_(operands), channel_(channel) {
      lanes_.begin(Access{operands, channel});
    }
    /// The loop's other per-element operands, such as a residual. Fetch them early to hide the wait.
    DEVICE Fetched fetch(Place place) const { return Lanes::fetch(Access{operands_, channel_, place}); }
    DEVICE void prefetch(Place place) const { Lanes::fetch(PrefetchAccess<Loop, V>{{operands_, channel_, place}}); }

    DEVICE void write(Place place, Pack<Element, V> values, const Fetched& fetched) {
      if constexpr (Loop::stores)
        values.store(static_cast<Element*>(operands_.tensors[Loop::first_tensor]) + place.offset);
      lanes_.template step<0>(Access{operands_, channel_, place, &values}, fetched, {});
    }
    DEVICE void write(Place place, const Pack<Element, V>& values) { write(place, values, fetch(place)); }

    /// What has been written to channel + i.
    DEVICE Partial partial(int i) const { return lanes_.template partial<0>(i); }

    /// Merges the partials of a block whose thread t has the same channels as thread t % columns, and stores them in
    /// row[channel + i] unless `valid` is false. All threads call it. `scratch` is V shared Partials for each thread,
    /// and may be memory that the block has just finished with. Threads past the last whole set of columns are left
    /// out.
    DEVICE void store_partials(void* scratch, Partial* row, int columns, bool valid = true) const {
      if constexpr (reduces) {
        auto* all = static_cast<Partial*>(scratch);
        const int first = threadIdx.x / columns * columns * V + threadIdx.x % columns;
        const int count = blockDim.x / columns * columns * V;
        __syncthreads();
        if (first < count) {
          UNROLL for (int i = 0; i < V; ++i) all[first + i * columns] = partial(i);
        }
        fold(all, count, columns * V);
        if (!valid || threadIdx.x >= columns) return;
        UNROLL for (int i = 0; i < V; ++i) row[channel_ + i] = all[first + i * columns];
      }
    }

   private:
    const Operands& operands_;
    int channel_;
    Lanes lanes_;
  };
};
