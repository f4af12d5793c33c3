// What generated programs are made of. codegen/program.cpp turns a map or reduce into a struct of this form:
//
//   struct Program {
//     static constexpr int passes;
//     struct Partial0 { void merge(const Partial0&); };  // One for each pass: its reductions over part of a row.
//     template <int V> struct Lanes {                    // V elements side by side, for one thread.
//       struct Fetched;
//       void begin(access);                              // Computes all that the thread's loop does not change.
//       static Fetched fetch(access);                    // Loads what it does change.
//       template <int Pass> void step(access, fetched, places);
//       template <int Pass> auto partial(lane);
//       template <int Pass> void conclude(access, totals, row_length, store);  // Computes a row's results.
//     };
//   };
//
// `access` knows where tensor K is: it has load<K, T>(), use<K>(loaded), store<K>(pack), index<K>() and scalar(i).
#pragma once

#include "device/instructions.cuh"

union Scalar {
  f64 f;
  i64 i;
};

/// One number for each lane, evenly spaced.
struct Indices {
  i64 first = 0;
  i64 step = 0;
  DEVICE i64 operator[](int lane) const { return first + lane * step; }
};

constexpr f64 infinity = __builtin_bit_cast(f64, 0x7FF0ULL << 48);
template <class T>
constexpr T largest = is_same<T, i64> ? T(~0ULL >> 1) : T(infinity);
template <class T>
constexpr T least = is_same<T, i64> ? T(i64(1ULL << 63)) : T(-infinity);

// A thread add()s elements to a reduction, turns it into a partial result with settled(), and may then merge() those.

enum class Combine { sum, prod, max, min };

template <class T, Combine How>
struct Total {
  T value = How == Combine::sum ? T(0) : How == Combine::prod ? T(1) : How == Combine::max ? least<T> : largest<T>;

  DEVICE void add(T x, i64 /*place*/, bool /*first*/) {
    if constexpr (How == Combine::sum) value = op::add(value, x);
    if constexpr (How == Combine::prod) value = op::mul(value, x);
    if constexpr (How == Combine::max) value = op::maximum(value, x);
    if constexpr (How == Combine::min) value = op::minimum(value, x);
  }
  DEVICE Total settled(int /*count*/) const { return *this; }
  DEVICE void merge(const Total& other) { add(other.value, 0, false); }
  DEVICE T mean(i64 length) const { return value / T(length); }
};

template <class T>
struct Argmax {
  i64 value = largest<i64>;
  T best = least<T>;

  DEVICE void add(T x, i64 place, bool /*first*/) {
    if (op::greater(x, best) || (!op::greater(best, x) && place < value)) *this = {place, x};
  }
  DEVICE Argmax settled(int /*count*/) const { return *this; }
  DEVICE void merge(const Argmax& other) { add(other.best, other.value, false); }
};

/// Mean and variance. All is measured from a thread's first element, so a large mean costs no accuracy.
template <class T>
struct Moments {
  T count = 0;
  T origin = 0;
  T offset = 0;   ///< The sum of the distances from the origin; once settled, their mean.
  T squares = 0;  ///< The sum of their squares; once settled, of the squared distances from the mean.

  DEVICE void add(T x, i64 /*place*/, bool first) {
    if (first) origin = x;
    x -= origin;
    offset += x;
    squares = op::fma(x, x, squares);
  }
  DEVICE Moments settled(int added) const {
    const T mean = ratio(offset, T(max(added, 1)));
    return {T(added), origin, mean, op::maximum(squares - mean * offset, T(0))};
  }
  DEVICE void merge(const Moments& other) {
    if (count == 0) origin = other.origin;
    const T gap = other.count == 0 ? 0 : (other.origin - origin) + (other.offset - offset);
    const T shift = gap * ratio(other.count, max(count + other.count, T(1)));
    squares += other.squares + shift * count * gap;
    offset += shift;
    count += other.count;
  }
  DEVICE T mean(i64 /*length*/) const { return origin + offset; }
  DEVICE T variance(i64 length) const { return squares / T(length); }

  static DEVICE T ratio(T a, T b) { return is_same<T, f32> ? __fdividef(a, b) : a / b; }
};

/// Merges shared partials[j], partials[j + width], ... below `count` into partials[j], in a fixed order. All threads of
/// the block call it, and it waits for them before and after.
template <class Partial>
DEVICE void fold(Partial* partials, int count, int width) {
  __syncthreads();
  for (int rows = (count + width - 1) / width; rows > 1;) {
    rows = (rows + 1) / 2;
    const int kept = rows * width;
    for (int j = threadIdx.x; j + kept < count; j += blockDim.x) partials[j].merge(partials[j + kept]);
    count = kept;
    __syncthreads();
  }
}

/// The merged partials of all threads t' with t' % columns == t % columns. `scratch` has room for one from each thread.
template <class Partial>
DEVICE Partial merge_columns(const Partial& own, Partial* scratch, int columns) {
  __syncthreads();
  scratch[threadIdx.x] = own;
  fold(scratch, blockDim.x, columns);
  return scratch[threadIdx.x % columns];
}
