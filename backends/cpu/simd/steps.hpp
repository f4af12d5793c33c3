// The instructions of a program, each as a function over arrays.
#pragma once

#include <volute/backend.h>

#include <cstdint>

namespace volute::cpu {

/// Steps work on whole groups of this many elements.
constexpr std::int64_t step_group = 16;

/// The arrays hold working dtypes. `out` may be one of the operands.
using Step = void (*)(void* out, const void* a, const void* b, const void* c, std::int64_t count);

/// `operands` is the working dtype of the last operand. The result is not yet narrowed to its dtype.
Step step_for(vl_opcode opcode, vl_dtype operands, vl_dtype result);

/// Rounds or wraps to a dtype. Null if there is nothing to do.
Step narrowing_for(vl_dtype dtype);

/// Fills `out` with the vl_scalar that `a` points to.
Step filling_for(vl_dtype dtype);

}  // namespace volute::cpu
