// What all convolution kernels share. They are compiled with `T`, and with `tiling`, which holds the filter.
#pragma once

using namespace volute::cuda::conv;

constexpr Filter filter = tiling.filter;

extern __shared__ __align__(16) char shared[];

struct Buffers {
  const T* bias;
  void* packed;
  void* partials;  ///< Rows of Output::Partial, or in the weight gradient, rows of f32 laid out as the weight is.
};

DEVICE bool within(int place, int size) { return u32(place) < u32(size); }

DEVICE int sample_of(const Image& image, int pixel) { return u32(pixel) / u32(image.sample_pixels); }

DEVICE Place weight_place(int output, int tap, int input) {
  return {(output * filter.taps() + tap) * filter.input_width() + input, output};
}

DEVICE T read_weight(const Operands& operands, int output, int tap, int input) {
  return Input1::Reader<1>(operands, input).read(weight_place(output, tap, input)).data[0];
}

/// Adds up the rows of a weight gradient, in a fixed order. A block takes `columns` weights.
template <class Output>
DEVICE void add_rows(const Operands& operands, const f32* partials, int rows, int columns) {
  f32* sums = reinterpret_cast<f32*>(shared);
  const int weight = blockIdx.x * columns + threadIdx.x % columns;
  f32 sum = 0;
  begin_kernel();
  if (weight < filter.weights()) {
#pragma unroll 8
    for (int row = threadIdx.x / columns; row < rows; row += blockDim.x / columns) {
      sum += partials[i64(row) * filter.weights() + weight];
    }
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x >= columns || weight >= filter.weights()) return;
  for (int other = threadIdx.x + columns; other < blockDim.x; other += columns) sum += sums[other];
  typename Output::template Writer<1> writer(operands, weight % filter.input_width());
  writer.write({weight, weight / (filter.taps() * filter.input_width())}, Pack<T, 1>::of({sum}));
}
