#include "models/parts.hpp"

namespace volute::models {
namespace {

constexpr nn::LayerNormOptions norm_options{.eps = 1e-6};

// Normalises the channels of each pixel.
struct LayerNorm2d : nn::LayerNorm {
  explicit LayerNorm2d(std::int64_t channels) : LayerNorm(channels, norm_options) {}
  Tensor forward(const Tensor& x) const override {
    return LayerNorm::forward(x.permute({0, 2, 3, 1})).permute({0, 3, 1, 2});
  }
};

struct Block : nn::Layer {
  Parameter layer_scale;
  nn::Sequential block;
  nn::StochasticDepth stochastic_depth;
  VOLUTE_MEMBERS(layer_scale, block, stochastic_depth)

  Block(std::int64_t width, double drop)
      : layer_scale(full({width, 1, 1}, 1e-6)),
        block(nn::Conv2d(width, width, 7, {.padding = 3, .groups = width}), nn::Permute({0, 2, 3, 1}),
              nn::LayerNorm(width, norm_options), nn::Linear(width, 4 * width), nn::GELU(),
              nn::Linear(4 * width, width), nn::Permute({0, 3, 1, 2})),
        stochastic_depth(drop) {}

  Tensor forward(const Tensor& x) const override { return stochastic_depth(block(x) * layer_scale) + x; }
};

}  // namespace

ConvNeXtTiny::ConvNeXtTiny(const Options& options) {
  constexpr double drop_per_block = 0.1 / 17;
  std::int64_t width = 96;
  int depth = 0;
  features.add(nn::Sequential(nn::Conv2d(channels_of(options), width, 4, {.stride = 4}), LayerNorm2d(width)));
  for (const int count : {3, 3, 9, 3}) {
    if (depth > 0) {
      features.add(nn::Sequential(LayerNorm2d(width), nn::Conv2d(width, 2 * width, 2, {.stride = 2})));
      width *= 2;
    }
    nn::Sequential blocks;
    for (int i = 0; i < count; ++i) blocks.add(Block(width, drop_per_block * depth++));
    features.add(std::move(blocks));
  }
  classifier =
      nn::Sequential(nn::LayerNorm(width, norm_options), nn::Flatten(), nn::Linear(width, classes_of(options)));
  apply<nn::Weighted>([](const nn::Weighted& layer) {
    nn::init::trunc_normal(layer.weight, 0, 0.02);
    nn::init::constant(layer.bias, 0);
  });
}

}  // namespace volute::models
