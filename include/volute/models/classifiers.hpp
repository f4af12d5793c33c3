// Image classifiers, from [N, channels, H, W] to logits [N, classes].
#pragma once

#include <volute/models/options.hpp>
#include <volute/nn/containers.hpp>
#include <volute/nn/conv.hpp>
#include <volute/nn/linear.hpp>
#include <volute/nn/norm.hpp>

#include <array>
#include <cstdint>

namespace volute::models {

/// Tells the ResNets and ResNeXts apart. The defaults give resnet18.
struct ResNetDesign {
  std::array<int, 4> blocks = {2, 2, 2, 2};  ///< In each stage.
  bool bottleneck = false;
  std::int64_t groups = 1;            ///< For bottlenecks only.
  std::int64_t width_per_group = 64;  ///< For bottlenecks only.
};

/// He et al., "Deep Residual Learning for Image Recognition", and Xie et al.'s grouped form of it.
struct VOLUTE_API ResNet : nn::Layer {
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Sequential layer1, layer2, layer3, layer4;
  nn::Linear fc;
  VOLUTE_MEMBERS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  explicit ResNet(const ResNetDesign& design = {}, const Options& options = {});

  Tensor forward(const Tensor& x) const override;
};

/// The three that create knows.
[[nodiscard]] VOLUTE_API ResNet resnet18(const Options& options = {});
[[nodiscard]] VOLUTE_API ResNet resnet50(const Options& options = {});
[[nodiscard]] VOLUTE_API ResNet resnext50_32x4d(const Options& options = {});

/// A body that makes feature maps, and a head that classifies their means [N, C].
struct VOLUTE_API PooledClassifier : nn::Layer {
  nn::Sequential features;
  nn::Sequential classifier;
  VOLUTE_MEMBERS(features, classifier)

  Tensor forward(const Tensor& x) const override;
};

/// Sandler et al., "MobileNetV2: Inverted Residuals and Linear Bottlenecks".
struct VOLUTE_API MobileNetV2 : PooledClassifier {
  explicit MobileNetV2(const Options& options = {});
};

/// Tan and Le, "EfficientNet: Rethinking Model Scaling for Convolutional Neural Networks".
struct VOLUTE_API EfficientNetB0 : PooledClassifier {
  explicit EfficientNetB0(const Options& options = {});
};

/// Liu et al., "A ConvNet for the 2020s".
struct VOLUTE_API ConvNeXtTiny : PooledClassifier {
  explicit ConvNeXtTiny(const Options& options = {});
};

}  // namespace volute::models
