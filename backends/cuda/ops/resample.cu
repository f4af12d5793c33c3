// Resampling. A thread makes V channels of one pixel.
#include "ops/window.cuh"

struct Band {
  int first, count, first_weight;
};

struct Sizes {
  i64 input[3], output[3];
};

extern "C" __global__ __launch_bounds__(256) void resample(const T* x, const Band* bands, const Value<T>* weights, T* y,
                                                           const __grid_constant__ Sizes sizes, i64 packs,
                                                           int channels) {
  begin_kernel();
  const i64 pack = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (pack >= packs) return;
  const Position<Index> position(Index(pack) / (channels / V), sizes.output);
  const Band depth = bands[position.at[0]];
  const Band height = bands[sizes.output[0] + position.at[1]];
  const Band width = bands[sizes.output[0] + sizes.output[1] + position.at[2]];
  x += Index(pack) % (channels / V) * V;
  Value<T> sums[V] = {};
  for (int d = 0; d < depth.count; ++d) {
    for (int h = 0; h < height.count; ++h) {
      const i64 row = (position.sample * sizes.input[0] + depth.first + d) * sizes.input[1] + height.first + h;
      const T* cell = x + (row * sizes.input[2] + width.first) * channels;
      const Value<T> share = weights[depth.first_weight + d] * weights[height.first_weight + h];
      for (int w = 0; w < width.count; ++w, cell += channels) {
        const auto values = Pack<T, V>::load(cell);
        const Value<T> weight = share * weights[width.first_weight + w];
        UNROLL for (int i = 0; i < V; ++i) sums[i] = fma(values[i], weight, sums[i]);
      }
    }
  }
  Pack<T, V>::of(sums).store(y + pack * V);
}
