// The cells that a sliding window meets.
#pragma once

#include <array>

#include "elements.hpp"

namespace volute::reference {

/// A kernel cell that lies on the input. Both places are row-major, and pixels are counted through the whole batch.
struct Tap {
  int64_t cell;
  int64_t pixel;
};

/// The window of one output pixel.
struct Footprint {
  std::vector<Tap> taps;
  int64_t padded_cells = 0;  ///< How many kernel cells lie on the input or its padding.
};

/// Calls visit(output pixel, footprint) for each output pixel of the batch.
template <class Visit>
void slide(const vl_window& window, int64_t batch, Visit visit) {
  const auto coordinates = [](int64_t place, std::span<const int64_t, 3> sizes) {
    return std::array{place / sizes[2] / sizes[1] % sizes[0], place / sizes[2] % sizes[1], place % sizes[2]};
  };
  std::vector<std::array<int64_t, 3>> cells(backend::volume(window.kernel));
  for (int64_t cell = 0; cell < std::ssize(cells); ++cell) cells[cell] = coordinates(cell, window.kernel);

  const int64_t outputs = backend::volume(window.output);
  Footprint footprint;
  for (int64_t output = 0; output < batch * outputs; ++output) {
    const std::array<int64_t, 3> position = coordinates(output, window.output);
    const int64_t sample = output / outputs;
    footprint.taps.clear();
    footprint.padded_cells = 0;
    for (int64_t cell = 0; cell < std::ssize(cells); ++cell) {
      int64_t pixel = sample;
      bool on_input = true;
      bool on_padded = true;
      for (int d = 0; d < 3; ++d) {
        const int64_t i = position[d] * window.stride[d] + cells[cell][d] * window.dilation[d] - window.before[d];
        on_input = on_input && i >= 0 && i < window.input[d];
        on_padded = on_padded && i < window.input[d] + window.after[d];
        pixel = pixel * window.input[d] + i;
      }
      if (on_input) footprint.taps.push_back({cell, pixel});
      if (on_padded) ++footprint.padded_cells;
    }
    visit(output, footprint);
  }
}

}  // namespace volute::reference
