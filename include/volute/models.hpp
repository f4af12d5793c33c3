// The model zoo. The classifiers have torchvision's structure and state_dict keys, so its weights load unchanged.
#pragma once

#include <volute/models/classifiers.hpp>
#include <volute/models/options.hpp>
#include <volute/models/unet.hpp>
#include <volute/models/vocoder.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace volute::models {

/// The names that create knows: resnet18, resnet50, resnext50_32x4d, mobilenet_v2, efficientnet_b0, convnext_tiny,
/// unet2d, unet3d, vocoder and vocoder_discriminator.
[[nodiscard]] VOLUTE_API std::vector<std::string> names();
/// A model with fresh weights, in f32 on the default device.
[[nodiscard]] VOLUTE_API std::unique_ptr<nn::Layer> create(std::string_view name, const Options& options = {});

}  // namespace volute::models
