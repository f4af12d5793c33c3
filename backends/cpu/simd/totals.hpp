// Adds tiles of values to the running totals of a reduction.
#pragma once

#include "simd/tiles.hpp"

namespace volute::cpu {

/// Arrays with an entry for each result.
struct Totals {
  vl_scalar* value;  ///< A sum, product or extreme. For a variance, the sum of the differences from `shift`.
  double* second;    ///< The sum of those differences squared, or argmax's place.
  double* shift;     ///< An early value, so that the variance does not cancel.

  [[nodiscard]] Totals operator+(int64_t skipped) const { return {value + skipped, second + skipped, shift + skipped}; }
};

/// Which way a tile is summed.
enum class Direction : std::uint8_t {
  along_rows,  ///< Each row has a result.
  down_columns
};

/// `values` is a dense tile in a working dtype. `seen` is how many values each total has had; at 0 it is overwritten.
using Accumulate = void (*)(Totals totals, const void* values, Extent extent, int64_t seen);

/// VL_MEAN is summed like VL_SUM.
Accumulate accumulator_for(vl_opcode opcode, vl_dtype working, Direction direction);

}  // namespace volute::cpu
