// Specialises a kernel source and compiles it with NVRTC, which needs no GPU.
#pragma once

#include <volute/backend.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace volute::cuda {

/// The name that device/common.cuh gives a dtype's storage.
const char* type_name(vl_dtype dtype);

/// A translation unit: device/common.cuh, then the definitions in the order they were made, then the embedded `file`.
class Source {
 public:
  explicit Source(std::string file);

  /// Defines `constexpr int name = value`.
  Source& constant(std::string_view name, std::int64_t value);
  /// Defines `using name = ...`.
  Source& type(std::string_view name, vl_dtype dtype);
  /// Defines `constexpr int name[] = {values}`, for use in constant expressions.
  Source& constants(std::string_view name, std::span<const std::int64_t> values);
  Source& code(std::string_view text);

  [[nodiscard]] std::string text() const;

 private:
  std::string file_;
  std::string definitions_;
};

/// The machine code of a translation unit for an architecture such as 90, from the host's disk cache if it is there.
std::string compile(const std::string& text, int architecture, const vl_host* host);

}  // namespace volute::cuda
