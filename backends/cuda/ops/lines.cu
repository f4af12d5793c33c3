// The ops that work along one axis: gather, scatter-add, cumulative sum and sort.
#include "device/program.cuh"

/// vl_tensor's shape and strides, with the address.
template <class E>
struct Tensor {
  E* data;
  i64 shape[rank];
  i64 strides[rank];

  DEVICE i64 length() const { return shape[axis]; }
};

/// The elements of a tensor that differ only along the axis.
template <class E>
struct Line {
  E* first;
  i64 stride;
  DEVICE E& operator[](i64 i) const { return first[i * stride]; }
};

/// A thread's element of a shape.
struct Element {
  i64 at[rank];
  bool exists;

  DEVICE Element(u64 place, const i64 (&shape)[rank], i64 length) {
    UNROLL for (int d = rank - 1; d >= 0; --d) {
      const u64 size = d == axis ? length : shape[d];
      at[d] = place % size;
      place /= size;
    }
    exists = place == 0;
  }
  template <class E>
  DEVICE explicit Element(const Tensor<E>& tensor)
      : Element(u64(blockIdx.x) * blockDim.x + threadIdx.x, tensor.shape, tensor.length()) {}

  template <class E>
  DEVICE Line<E> line(const Tensor<E>& tensor) const {
    E* first = tensor.data;
    UNROLL for (int d = 0; d < rank; ++d) first += d == axis ? 0 : at[d] * tensor.strides[d];
    return {first, tensor.strides[axis]};
  }
};

DEVICE i64 clamped(i64 index, i64 length) { return min(max(index, 0LL), length - 1); }

using Sum = Choose<is_same<Value<T>, f32>, f64, Value<T>>;

#if GATHER
struct alignas(sizeof(T) * lanes) Unit {
  T elements[lanes];
};

extern "C" __global__ void gather(const Tensor<Unit> x, const Tensor<i64> index, const Tensor<Unit> y) {
  const Element element(y);
  begin_kernel();
  if (!element.exists) return;
  const i64 i = element.at[axis];
  element.line(y)[i] = element.line(x)[clamped(element.line(index)[i], x.length())];
}
#elif SCATTER_ADD
/// In the indices' stable order, the first of each run of equals adds up the run. So the sum has a fixed order.
extern "C" __global__ void scatter_add(const Tensor<T> x, const Tensor<i64> index, const Tensor<i64> order,
                                       const Tensor<T> y) {
  const Element element(x);
  begin_kernel();
  if (!element.exists) return;
  const auto source = [&](i64 i) { return x.length() == 1 ? 0 : element.line(order)[i]; };
  const auto target = [&](i64 i) { return clamped(element.line(index)[source(i)], y.length()); };
  i64 i = element.at[axis];
  const i64 own = target(i);
  if (i > 0 && target(i - 1) == own) return;
  Sum sum = widen(element.line(y)[own]);
  for (; i < x.length() && target(i) == own; ++i) sum += widen(element.line(x)[source(i)]);
  element.line(y)[own] = narrow<T>(sum);
}
#elif CUMSUM
/// `width` neighbouring threads share a line, and each takes a stretch of it.
extern "C" __global__ void cumsum(const Tensor<T> x, const Tensor<T> y, int width) {
  __shared__ Sum totals[256];
  const Element element((u64(blockIdx.x) * blockDim.x + threadIdx.x) / width, x.shape, 1);
  const int part = threadIdx.x % width;
  const i64 stretch = (x.length() + width - 1) / width;
  const i64 end = element.exists ? min(x.length(), (part + 1) * stretch) : 0;
  begin_kernel();
  Sum sum = 0;
  for (i64 i = part * stretch; i < end && part + 1 < width; ++i) sum += widen(element.line(x)[i]);
  totals[threadIdx.x] = sum;
  __syncthreads();
  sum = 0;
  for (int earlier = threadIdx.x - part; earlier < threadIdx.x; ++earlier) sum += totals[earlier];
  for (i64 i = part * stretch; i < end; ++i) element.line(y)[i] = narrow<T>(sum += widen(element.line(x)[i]));
}
#else
DEVICE bool precedes(const Line<T>& keys, i64 a, i64 b) {
  const auto first = widen(keys[descending ? b : a]);
  const auto second = widen(keys[descending ? a : b]);
  return op::greater(second, first) || (!op::greater(first, second) && a < b);
}

/// One round of a merge sort: each element finds its place in the `ways` sorted runs that become one. In the first
/// round the runs are single elements, and `from` is not read.
extern "C" __global__ void merge_runs(const Tensor<T> x, const Tensor<i64> from, const Tensor<i64> to, i64 run,
                                      int ways) {
  const Element element(x);
  begin_kernel();
  if (!element.exists) return;
  const auto source = [&](i64 i) { return run == 1 ? i : element.line(from)[i]; };
  const i64 own = source(element.at[axis]);
  const i64 start = element.at[axis] / (run * ways) * (run * ways);
  i64 place = start;
  for (i64 first = start; first < min(start + run * ways, x.length()); first += run) {
    i64 low = first;
    for (i64 high = min(first + run, x.length()); low < high;) {
      const i64 middle = (low + high) / 2;
      precedes(element.line(x), source(middle), own) ? low = middle + 1 : high = middle;
    }
    place += low - first;
  }
  if (place < to.length()) element.line(to)[place] = own;
}
#endif
