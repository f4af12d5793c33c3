// What `train` makes and `predict` uses: a network, its classes, and how it takes pictures.
#pragma once

#include <volute/image.hpp>
#include <volute/nn/module.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace volute::cli {

/// The built-in network for small pictures, such as Fashion-MNIST's.
inline constexpr const char* small_model = "small";

struct Classifier {
  std::string model = {};
  std::vector<std::string> classes = {};
  data::ImageOptions input = {.channels = 3, .framing = {.size = 224, .centre = 0.875}};
  std::unique_ptr<nn::Layer> network = {};

  /// Takes the fields that a file from save() records. Other weights record none.
  void read_description(const std::string& path);
  /// Makes a network with fresh weights to fit the fields.
  void build();
  /// Builds the network that the weights are for, and loads them. With `new_head`, their last layer may be for other
  /// classes. Otherwise it decides how many there are.
  void build_from(const std::string& path, bool new_head);
  void save(const std::string& path) const;

  /// The logits for u8 pictures [N, C, H, W].
  Tensor operator()(const Tensor& pictures) const { return (*network)(prepare(pictures)); }
  Tensor prepare(const Tensor& pictures) const;
};

/// The built-in network and the zoo's classifiers.
std::vector<std::string> model_names();

}  // namespace volute::cli
