// Tasks that own what they point to.
#pragma once

#include <volute/backend.h>
#include <volute/dtype.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/hash.hpp"
#include "core/layout.hpp"
#include "runtime/device_state.hpp"

namespace volute::runtime {

struct Op {
  vl_op head{};  ///< Its pointers and counts are unset.
  std::vector<vl_tensor> inputs = {};
  std::vector<vl_tensor> outputs = {};
  std::vector<vl_instruction> code = {};
  std::vector<std::int32_t> results = {};

  /// It points into this object.
  [[nodiscard]] vl_op native() const;
};

struct Task {
  std::vector<Op> ops;
  std::array<std::optional<Op>, 2> before = {};
  std::optional<Op> after = {};
  bool constant_weight = false;  ///< Whether packing is left out of the time when tuning.

  /// Calls `use` with the task as a backend sees it, under the current settings.
  void with_native(const std::function<void(const vl_task&)>& use) const;
  /// None if the device declines it.
  [[nodiscard]] std::vector<std::string> algorithms(DeviceState& device) const;
  [[nodiscard]] std::uint64_t fingerprint() const;
  /// Every op, those before and after included.
  [[nodiscard]] std::vector<const Op*> all_ops() const;
};

vl_tensor describe(const Layout& layout, DType dtype, int slot);
/// Adds an op's kind, window and the like, but not its tensors.
void add_parameters(Hash& hash, const vl_op& op);
const char* name_of(vl_op_kind kind);
DType taps_dtype(const vl_pool& pool);

}  // namespace volute::runtime
