#include "models/parts.hpp"

namespace volute::models {
namespace {

struct Block : nn::Layer {
  nn::Conv2d conv1;
  nn::BatchNorm2d bn1;
  nn::Conv2d conv2;
  nn::BatchNorm2d bn2;
  std::optional<nn::Conv2d> conv3;
  std::optional<nn::BatchNorm2d> bn3;
  std::optional<nn::Sequential> downsample;
  VOLUTE_MEMBERS(conv1, bn1, conv2, bn2, conv3, bn3, downsample)

  Block(const ResNetDesign& design, std::int64_t in, std::int64_t width, std::int64_t out, std::int64_t stride)
      : conv1(design.bottleneck ? plain_conv(in, width, 1) : plain_conv(in, width, 3, stride)),
        bn1(width),
        conv2(design.bottleneck ? plain_conv(width, width, 3, stride, design.groups) : plain_conv(width, width, 3)),
        bn2(width) {
    if (design.bottleneck) {
      conv3 = plain_conv(width, out, 1);
      bn3.emplace(out);
    }
    if (stride != 1 || in != out) downsample = conv_norm(in, out, 1, stride);
  }

  Tensor forward(const Tensor& x) const override {
    Tensor y = bn2(conv2(relu(bn1(conv1(x)))));
    if (conv3) y = (*bn3)((*conv3)(relu(y)));
    return relu(y + (downsample ? (*downsample)(x) : x));
  }
};

std::int64_t outputs(const ResNetDesign& design, int stage) {
  return std::int64_t{design.bottleneck ? 256 : 64} << stage;
}

nn::Sequential make_stage(const ResNetDesign& design, int stage) {
  const std::int64_t out = outputs(design, stage);
  const std::int64_t width = design.bottleneck ? design.groups * design.width_per_group << stage : out;
  nn::Sequential blocks;
  blocks.add(Block(design, stage == 0 ? 64 : out / 2, width, out, stage == 0 ? 1 : 2));
  for (int i = 1; i < design.blocks[stage]; ++i) blocks.add(Block(design, out, width, out, 1));
  return blocks;
}

}  // namespace

ResNet::ResNet(const ResNetDesign& design, const Options& options)
    : conv1(plain_conv(channels_of(options), 64, 7, 2)),
      bn1(64),
      layer1(make_stage(design, 0)),
      layer2(make_stage(design, 1)),
      layer3(make_stage(design, 2)),
      layer4(make_stage(design, 3)),
      fc(outputs(design, 3), classes_of(options)) {}

Tensor ResNet::forward(const Tensor& x) const {
  const Tensor stem = max_pool(relu(bn1(conv1(x))), 3, {.stride = 2, .padding = 1});
  return fc(layer4(layer3(layer2(layer1(stem)))).mean({2, 3}));
}

ResNet resnet18(const Options& options) { return ResNet({}, options); }
ResNet resnet50(const Options& options) { return ResNet({.blocks = {3, 4, 6, 3}, .bottleneck = true}, options); }

ResNet resnext50_32x4d(const Options& options) {
  return ResNet({.blocks = {3, 4, 6, 3}, .bottleneck = true, .groups = 32, .width_per_group = 4}, options);
}

}  // namespace volute::models
