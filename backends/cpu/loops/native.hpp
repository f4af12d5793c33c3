// Turns a run of simple f32 instructions into one machine-code loop over a tile, so that values stay in registers.
// Each instruction gives the same bits as its step.
#pragma once

#include <volute/backend.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace volute::cpu {

struct Formula {
  struct Array {
    vl_dtype dtype = VL_F32;
    bool spreads = false;    ///< Whether a row has one value for all its columns.
    bool is_number = false;  ///< Whether it is known not to be NaN.
    bool streams = false;
  };

  struct Store {
    int instruction;
    int array;
  };

  std::vector<Array> arrays;
  /// Loads name arrays. A cast rounds to 16 bits or tests for nonzero, and nothing else rounds.
  std::vector<vl_instruction> code;
  std::vector<Store> stores;  ///< They follow every load of the same elements.
};

/// Where an array's tile lies.
struct Span {
  const void* first;
  std::int64_t row_bytes;
};

/// It uses up the spans, of which there is one for each array.
using NativeLoop = void(Span* spans, std::int64_t rows, std::int64_t columns);

/// These are false on a processor for which no code is made.
bool is_native(vl_opcode opcode, vl_dtype result);
bool is_native_array(vl_dtype dtype);

/// Null if there are too few registers.
std::shared_ptr<NativeLoop> native_loop(const Formula& formula);

}  // namespace volute::cpu
