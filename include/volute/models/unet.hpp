#pragma once

#include <volute/models/options.hpp>
#include <volute/nn/containers.hpp>
#include <volute/nn/conv.hpp>

#include <cstdint>
#include <vector>

namespace volute::models {

struct UNetDesign {
  int dimensions = 2;       ///< Spatial axes: 1, 2 or 3.
  std::int64_t width = 32;  ///< The channels at full size. They double at each halving.
  int depth = 4;            ///< How often the size is halved.
};

/// Ronneberger et al.'s U-Net, with batch norm: [N, channels, ...] to logits [N, classes, ...] of the same size, which
/// may be any from 2^depth up. By default it takes 3 channels and tells 2 classes apart.
struct VOLUTE_API UNet : nn::Layer {
  std::vector<nn::Sequential> down;
  std::vector<nn::ConvTransposeBase> up;
  std::vector<nn::Sequential> merge;
  nn::ConvBase head;
  VOLUTE_MEMBERS(down, up, merge, head)

  explicit UNet(const UNetDesign& design = {}, const Options& options = {});

  Tensor forward(const Tensor& x) const override;
};

}  // namespace volute::models
