// The .cu and .cuh files, which the build turns into strings.
#pragma once

#include <span>

namespace volute::cuda {

struct EmbeddedFile {
  const char* path;  ///< From backends/cuda, as #include spells it.
  const char* text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace volute::cuda
