// The innermost loops of convolution and matrix products. All data is f32.
#pragma once

#include <cstdint>

namespace volute::cpu {

using std::int64_t;

/// c = a b, plus a bias or what c held.
struct Multiplication {
  const float* a;
  int64_t a_row;
  int64_t a_column;
  const float* b;  ///< Its rows, and the bias, can be read up to the next whole vector.
  int64_t b_row;
  float* c;
  int64_t c_row;
  int64_t rows;
  int64_t columns;  ///< At most a panel.
  int64_t depth;
  const float* bias = nullptr;
  bool adds = false;
};

/// A filter applied to one vector of channels at many pixels. x is read at pixels[p] + taps[t].
struct LaneFilter {
  const float* x;
  const std::int32_t* pixels;  ///< Filled up to a multiple of `pixel_group`, for which y has room too.
  int64_t pixel_count;
  const std::int32_t* taps;
  int64_t tap_count;
  float* weights;  ///< A vector for each tap.
  float* y;
  int64_t y_stride;
  /// For each lane written, the lane that it takes, or -1 for zero. Null keeps each lane where it is.
  const std::int32_t* shuffle;
  const float* bias = nullptr;
  bool adds = false;
};

constexpr int64_t pixel_group = 8;
constexpr int64_t row_group = 6;

/// Takes a square of pixels to another, for `channels` rounded up to whole vectors.
struct Transformation {
  const float* from;
  int64_t from_row;
  int64_t from_column;
  float* to;
  int64_t to_row;
  int64_t to_column;
  int64_t channels;
  const float* bias = nullptr;
  bool adds = false;
};

using Transform = void (*)(const Transformation&);

struct Products {
  int64_t lanes;
  int64_t panel;  ///< The most columns that registers hold.
  void (*multiply)(const Multiplication&);
  /// y = shuffle(the sum over taps of weights times x).
  void (*filter)(const LaneFilter&);
  /// weights += the sum over pixels of shuffle(y) times x.
  void (*correlate)(const LaneFilter&);

  /// Winograd's F(4x4, 3x3), whose domain is 6x6.
  struct {
    Transform from_input;
    Transform from_filter;
    Transform from_output;
    Transform to_output;
    Transform to_filter;
  } winograd;
};

const Products& products();

}  // namespace volute::cpu
