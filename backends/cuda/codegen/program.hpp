// Translates a map or reduce into a device struct that does not know how its tensors are laid out.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "kernel.hpp"

namespace volute::cuda {

/// Which of a launch's bindings and scalars fill the device struct `Operands`.
struct OperandTable {
  std::vector<std::int32_t> slots;
  std::vector<std::int32_t> scalars;

  /// Adds the op's inputs, then its outputs, and the scalars that it uses.
  void add(const vl_op& op);
  [[nodiscard]] std::size_t words() const { return slots.size() + std::max<std::size_t>(scalars.size(), 1); }
  [[nodiscard]] std::string declaration() const;
  [[nodiscard]] Words bind(const vl_launch& launch) const;
};

/// The definition of `struct name`, as device/program.cuh describes it. Tensors are numbered inputs first.
/// `varying[k]` says whether tensor k moves in the kernel's loop; what depends on none that does is computed once.
std::string generate(const vl_op& op, std::string_view name, const std::vector<bool>& varying);

/// Enough bytes for any of the generated struct's partials, or 0 if the op has no reductions.
std::size_t partial_size(const vl_op& op);

}  // namespace volute::cuda
