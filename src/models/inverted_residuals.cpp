// MobileNetV2 and EfficientNet, whose blocks widen, filter each channel, and narrow again.
#include <cmath>

#include "models/parts.hpp"

namespace volute::models {
namespace {

struct Stage {
  std::int64_t expansion, kernel, stride, channels, blocks;
};

struct InvertedResidual : nn::Layer {
  nn::Sequential conv;
  bool adds_input;
  VOLUTE_MEMBERS(conv)

  InvertedResidual(std::int64_t in, const Stage& stage, std::int64_t stride)
      : adds_input(stride == 1 && in == stage.channels) {
    const std::int64_t hidden = in * stage.expansion;
    if (hidden != in) conv.add(conv_norm<nn::ReLU6>(in, hidden, 1));
    conv.add(conv_norm<nn::ReLU6>(hidden, hidden, stage.kernel, stride, hidden));
    conv.add(plain_conv(hidden, stage.channels, 1));
    conv.add(nn::BatchNorm2d(stage.channels));
  }

  Tensor forward(const Tensor& x) const override { return adds_input ? conv(x) + x : conv(x); }
};

struct SqueezeExcitation : nn::Layer {
  nn::Conv2d fc1, fc2;
  VOLUTE_MEMBERS(fc1, fc2)

  SqueezeExcitation(std::int64_t channels, std::int64_t squeezed)
      : fc1(channels, squeezed, 1), fc2(squeezed, channels, 1) {
    apply<nn::Conv2d>([](const nn::Conv2d& conv) {
      nn::init::kaiming_normal(conv.weight, 0, nn::init::Fan::out);
      nn::init::constant(conv.bias, 0);
    });
  }

  Tensor forward(const Tensor& x) const override { return x * sigmoid(fc2(silu(fc1(x.mean({2, 3}, true))))); }
};

struct MBConv : nn::Layer {
  nn::Sequential block;
  std::optional<nn::StochasticDepth> stochastic_depth;
  VOLUTE_MEMBERS(block, stochastic_depth)

  MBConv(std::int64_t in, const Stage& stage, std::int64_t stride, double drop) {
    const std::int64_t hidden = in * stage.expansion;
    if (hidden != in) block.add(conv_norm<nn::SiLU>(in, hidden, 1));
    block.add(conv_norm<nn::SiLU>(hidden, hidden, stage.kernel, stride, hidden));
    block.add(SqueezeExcitation(hidden, in / 4));
    block.add(conv_norm(hidden, stage.channels, 1));
    if (stride == 1 && in == stage.channels) stochastic_depth.emplace(drop);
  }

  Tensor forward(const Tensor& x) const override {
    return stochastic_depth ? (*stochastic_depth)(block(x)) + x : block(x);
  }
};

nn::Linear& add_head(nn::Sequential& classifier, const Options& options) {
  classifier = nn::Sequential(nn::Dropout(0.2), nn::Linear(1280, classes_of(options)));
  auto& linear = classifier.at<nn::Linear>(1);
  nn::init::constant(linear.bias, 0);
  return linear;
}

}  // namespace

MobileNetV2::MobileNetV2(const Options& options) {
  std::int64_t in = 32;
  features.add(conv_norm<nn::ReLU6>(channels_of(options), in, 3, 2));
  for (const Stage& stage : {Stage{1, 3, 1, 16, 1},
                             {6, 3, 2, 24, 2},
                             {6, 3, 2, 32, 3},
                             {6, 3, 2, 64, 4},
                             {6, 3, 1, 96, 3},
                             {6, 3, 2, 160, 3},
                             {6, 3, 1, 320, 1}}) {
    for (int i = 0; i < stage.blocks; ++i)
      features.add(InvertedResidual(std::exchange(in, stage.channels), stage, i == 0 ? stage.stride : 1));
  }
  features.add(conv_norm<nn::ReLU6>(in, 1280, 1));
  nn::init::normal(add_head(classifier, options).weight, 0, 0.01);
}

EfficientNetB0::EfficientNetB0(const Options& options) {
  constexpr double drop_per_block = 0.2 / 16;
  std::int64_t in = 32;
  int depth = 0;
  features.add(conv_norm<nn::SiLU>(channels_of(options), in, 3, 2));
  for (const Stage& stage : {Stage{1, 3, 1, 16, 1},
                             {6, 3, 2, 24, 2},
                             {6, 5, 2, 40, 2},
                             {6, 3, 2, 80, 3},
                             {6, 5, 1, 112, 3},
                             {6, 5, 2, 192, 4},
                             {6, 3, 1, 320, 1}}) {
    nn::Sequential blocks;
    for (int i = 0; i < stage.blocks; ++i)
      blocks.add(MBConv(std::exchange(in, stage.channels), stage, i == 0 ? stage.stride : 1, drop_per_block * depth++));
    features.add(std::move(blocks));
  }
  features.add(conv_norm<nn::SiLU>(in, 1280, 1));
  const double bound = 1 / std::sqrt(classes_of(options));
  nn::init::uniform(add_head(classifier, options).weight, -bound, bound);
}

}  // namespace volute::models
