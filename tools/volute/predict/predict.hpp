#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace volute::cli {

/// What is empty or 0 comes from the weights' file, or has a default.
struct PredictOptions {
  std::string model;
  std::string weights;
  std::string labels;
  std::string device;
  std::int64_t size = 0;
  std::int64_t top = 5;
  std::vector<std::string> pictures;
};

/// Prints each picture's likeliest classes. Pictures that cannot be read are reported, and the rest go on.
void predict(const PredictOptions& options);

}  // namespace volute::cli
