// The ops that a queue has recorded, as flat lists that refer to each other by index.
#pragma once

#include <volute/backend/task.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/value.hpp"

namespace volute::runtime {

constexpr vl_dtype native(DType dtype) { return static_cast<vl_dtype>(dtype); }

/// The dtype that holds every value of a dtype's class.
constexpr DType widest_in_class(DType dtype) {
  if (dtype == DType::f64 || dtype == DType::boolean) return dtype;
  return is_floating(dtype) ? DType::f32 : DType::i64;
}

enum class RecordKind : std::uint8_t {
  map,     ///< One instruction.
  reduce,  ///< One reduction.
  blank,
  /// Input 1 into the region that input 0 shows. The result takes over the memory of input 0, which nothing else sees.
  write,
  /// A copy of input 1 if input 0 is computed anyway, and otherwise of input 2, which has the same values.
  choice,
  /// Any other op of backend.h. A scatter has its base as a last input, and takes over that memory as a write does.
  op
};

/// What a record does, apart from the tensors that it does it to.
struct Form {
  RecordKind kind = RecordKind::map;
  vl_opcode opcode = VL_CAST;
  DType dtype = DType::f32;      ///< Operands are converted to its class.
  DType result = DType::f32;     ///< The result's dtype.
  bool constant_weight = false;  ///< Whether an op's input 1 is likely to be used again, so that packing it is kept.

  /// The class that an operand is converted to, if any.
  [[nodiscard]] std::optional<DType> operand_class(int operand) const {
    if (opcode == VL_CAST || opcode == VL_ARGMAX) return std::nullopt;
    if (opcode == VL_UNIFORM) return DType::i64;
    return opcode == VL_WHERE && operand == 0 ? DType::boolean : widest_in_class(dtype);
  }
};

enum class InputKind : std::uint8_t { tensor, index, scalar, literal };

struct Input {
  InputKind kind;
  int slot;          ///< -1 unless it is a tensor.
  vl_scalar number;  ///< In the operand's class.
  Layout layout;     ///< Not yet broadcast.
};

struct Record : Form {
  int phase;
  int first_input;
  int input_count;
  int slot;       ///< The result's.
  int taps;       ///< The slot of max pooling's second result, or -1.
  int op;         ///< Into Trace::ops, or -1.
  Layout layout;  ///< The result's, which is dense.
};

/// A value that the trace reads or makes. Each comes after those that it is made from.
struct Slot {
  Ref<Value> value;
  std::int64_t count;
  int record;  ///< -1 if it was ready before.
  DType dtype;
  bool stable = false;  ///< As it was when it entered the trace.
  bool read = false;
  int products = 0;  ///< How many have had the whole of it as their right-hand matrix.
};

struct Trace {
  std::vector<Record> records;
  std::vector<Input> inputs;
  std::vector<Slot> slots;
  std::vector<vl_op> ops;  ///< Without their tensors.

  [[nodiscard]] std::span<const Input> inputs_of(const Record& record) const {
    return std::span(inputs).subspan(record.first_input, record.input_count);
  }
};

/// Who, besides its queue, has a value at a flush.
enum class Hold : std::uint8_t {
  none,   ///< A result need not be kept, and an input's memory may be reused.
  saved,  ///< Only a backward pass can ask for this result, so it may be kept as a recipe.
  held
};

/// Whether a tensor that starts at this element is aligned as backend.h means it.
inline bool is_aligned(std::int64_t offset, DType dtype) {
  return offset * static_cast<std::int64_t>(backend::size_of(native(dtype))) % 16 == 0;
}

}  // namespace volute::runtime
