#pragma once

#include <cstdint>
#include <optional>

namespace volute::models {

/// What goes into a model and what comes out. A classifier's defaults are ImageNet's: 1000 and 3.
struct Options {
  std::optional<std::int64_t> classes = {};   ///< Output channels.
  std::optional<std::int64_t> channels = {};  ///< Input channels.
};

}  // namespace volute::models
