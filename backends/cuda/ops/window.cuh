// The cells of a sliding window, for kernels that take any.
#pragma once

/// vl_window.
struct Window {
  i64 input[3], output[3], kernel[3], stride[3], dilation[3], before[3], after[3];
};

template <class Index>
struct Position {
  Index sample, at[3];

  /// From a pixel's place in a dense [batch, sizes...].
  DEVICE Position(Index pixel, const i64 (&sizes)[3], int first_axis = 0) : at{} {
    UNROLL for (int d = 2; d >= first_axis; --d) {
      at[d] = pixel % Index(sizes[d]);
      pixel /= Index(sizes[d]);
    }
    sample = pixel;
  }
};

/// The input pixel that a kernel cell of an output pixel reads, or -1 for padding.
DEVICE i64 input_pixel(const Window& window, const Position<i64>& output, const Position<i64>& cell) {
  i64 pixel = output.sample;
  UNROLL for (int d = 0; d < 3; ++d) {
    const i64 at = output.at[d] * window.stride[d] + cell.at[d] * window.dilation[d] - window.before[d];
    if (at < 0 || at >= window.input[d]) return -1;
    pixel = pixel * window.input[d] + at;
  }
  return pixel;
}

/// The output pixel that reads an input pixel through a kernel cell, or -1 if none does.
DEVICE i64 output_pixel(const Window& window, const Position<i64>& input, const Position<i64>& cell) {
  i64 pixel = input.sample;
  UNROLL for (int d = 0; d < 3; ++d) {
    const i64 at = input.at[d] + window.before[d] - cell.at[d] * window.dilation[d];
    if (at < 0 || at % window.stride[d] != 0 || at / window.stride[d] >= window.output[d]) return -1;
    pixel = pixel * window.output[d] + at / window.stride[d];
  }
  return pixel;
}
