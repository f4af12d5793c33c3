// The CSV file of convolutions that `bench conv` times.
#pragma once

#include <volute/ops/conv.hpp>

#include <string>
#include <vector>

namespace volute::cli {

struct ConvShape {
  std::string name;
  std::string path;
  Shape input;
  Shape weight;
  ConvOptions options;
};

/// The batch comes from the column n_gpu or n_cpu.
std::vector<ConvShape> read_shapes(const std::string& file, bool gpu);

}  // namespace volute::cli
