// Every convolution, by plain loops, for what nothing faster takes. Each thread sums one element of the result.
#include "ops/window.cuh"

struct Conv {
  Window window;
  i64 batch, in_channels, out_channels, groups;
  int path;

  DEVICE i64 cells() const { return window.kernel[0] * window.kernel[1] * window.kernel[2]; }
  DEVICE i64 width() const { return in_channels / groups; }
  DEVICE i64 filters() const { return out_channels / groups; }
};

DEVICE f64 dot(const T* a, i64 a_stride, const T* b, i64 b_stride, i64 count) {
  f64 sum = 0;
  for (i64 i = 0; i < count; ++i) sum += f64(widen(a[i * a_stride])) * widen(b[i * b_stride]);
  return sum;
}

DEVICE f64 forward(const Conv& conv, const T* x, const T* w, i64 element) {
  const i64 filter = element % conv.out_channels;
  const Position<i64> output(element / conv.out_channels, conv.window.output);
  f64 sum = 0;
  for (i64 cell = 0; cell < conv.cells(); ++cell) {
    const i64 pixel = input_pixel(conv.window, output, {cell, conv.window.kernel});
    if (pixel < 0) continue;
    sum += dot(x + pixel * conv.in_channels + filter / conv.filters() * conv.width(), 1,
               w + (filter * conv.cells() + cell) * conv.width(), 1, conv.width());
  }
  return sum;
}

DEVICE f64 data_grad(const Conv& conv, const T* dy, const T* w, i64 element) {
  const i64 channel = element % conv.in_channels;
  const i64 filter = channel / conv.width() * conv.filters();
  const Position<i64> input(element / conv.in_channels, conv.window.input);
  f64 sum = 0;
  for (i64 cell = 0; cell < conv.cells(); ++cell) {
    const i64 pixel = output_pixel(conv.window, input, {cell, conv.window.kernel});
    if (pixel < 0) continue;
    sum += dot(dy + pixel * conv.out_channels + filter, 1,
               w + (filter * conv.cells() + cell) * conv.width() + channel % conv.width(), conv.cells() * conv.width(),
               conv.filters());
  }
  return sum;
}

DEVICE f64 weight_grad(const Conv& conv, const T* dy, const T* x, i64 element) {
  const Position<i64> cell(element / conv.width(), conv.window.kernel);
  const i64 filter = cell.sample;
  const i64 channel = filter / conv.filters() * conv.width() + element % conv.width();
  f64 sum = 0;
  for (i64 output = 0; output < conv.batch * conv.window.output[0] * conv.window.output[1] * conv.window.output[2];
       ++output) {
    const i64 pixel = input_pixel(conv.window, {output, conv.window.output}, cell);
    if (pixel >= 0)
      sum += f64(widen(dy[output * conv.out_channels + filter])) * widen(x[pixel * conv.in_channels + channel]);
  }
  return sum;
}

extern "C" __global__ void direct(const __grid_constant__ Conv conv, const T* a, const T* b, const T* bias, T* result,
                                  i64 count) {
  const i64 element = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  begin_kernel();
  if (element >= count) return;
  const f64 sum = (pass == 0 ? forward : pass == 1 ? data_grad : weight_grad)(conv, a, b, element);
  result[element] = narrow<T>(bias == nullptr ? sum : sum + widen(bias[element % conv.out_channels]));
}
