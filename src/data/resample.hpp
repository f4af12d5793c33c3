// Framing pictures in host memory. The image library shares it, so that it can decode only the part that is needed.
#pragma once

#include <volute/data/augment.hpp>

#include <cstdint>

namespace volute::data {

/// The most pixels in a picture, before or after framing.
inline constexpr std::int64_t max_pixels = std::int64_t{1} << 28;

/// Along one axis: the stretch of the source, in pixels, that becomes `count` pixels of the result.
struct Stretch {
  double start;
  double length;
  std::int64_t count;
  bool reversed = false;
};

/// A part of a picture, and how the result shows it.
struct Window {
  Stretch rows;
  Stretch columns;
  bool transposed = false;  ///< The source's rows become the result's columns.
  bool exact = false;       ///< Gives Pillow's bytes, which takes longer: it rounds between the two axes.
};

/// Rows of interleaved channels.
struct Pixels {
  const std::uint8_t* data;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
};

VOLUTE_API Window choose_window(const Framing& framing, std::int64_t height, std::int64_t width, Random& random);
/// The window as u8 [C, H, W], channels-last. The filter reaches one pixel of the result past its edges.
VOLUTE_API Tensor resample(const Pixels& source, const Window& window);

}  // namespace volute::data
