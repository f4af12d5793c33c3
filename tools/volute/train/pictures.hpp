// A job's pictures, from folders or from IDX files.
#pragma once

#include <volute/image.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace volute::cli {

/// Samples with an "image", a "label" and their own "index".
struct Pictures : data::Dataset {
  std::vector<std::int64_t> labels;
  std::vector<std::string> paths;  ///< Empty if the pixels are in memory.
  Tensor pixels;                   ///< u8 [N, 1, H, W].
  data::ImageOptions options;

  [[nodiscard]] std::int64_t size() const override { return std::ssize(labels); }
  [[nodiscard]] TensorMap get(std::int64_t index, data::Random& random) const override;
  Tensor picture(std::int64_t index, const data::ImageOptions& how, data::Random random = {}) const;
  [[nodiscard]] std::string name(std::int64_t index) const;
  /// Stands for the names and labels in their order, wherever the folder lies.
  [[nodiscard]] std::uint64_t fingerprint() const;
};

struct Collection {
  std::vector<std::string> classes;
  Pictures train;
  Pictures test;
  std::vector<std::string> unsupported;
};

/// Reads IDX files, or a folder for each class, with or without a split into "train" and "val" or "test". With no
/// split, the share `holdout` of each class is kept for testing.
Collection open_collection(const std::string& folder, double holdout);

}  // namespace volute::cli
