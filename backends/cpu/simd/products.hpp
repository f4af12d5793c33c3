// The innermost loops of convolution and matrix products. All data is f32.
#pragma once

#include <span>

#include "simd/prefetcher.hpp"

namespace volute::cpu {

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
  Prefetcher* prefetcher = nullptr;    ///< Stepped for each group of rows.
  std::span<const float> coming = {};  ///< The next b, if it is far away. Each step of the depth asks for a line of it.
};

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

/// To and from Winograd's domain, which is 6x6.
struct Transforms {
  Transform from_input;
  Transform from_filter;
  Transform from_output;
  Transform to_output;
  Transform to_filter;
};

struct Products {
  int64_t lanes;
  int64_t panel;  ///< The most columns that registers hold.
  void (*multiply)(const Multiplication&);

  Transforms winograd3;  ///< F(4x4, 3x3)
  Transforms winograd5;  ///< F(2x2, 5x5)
};

const Products& products();

}  // namespace volute::cpu
