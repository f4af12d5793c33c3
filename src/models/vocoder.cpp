#include <volute/models/vocoder.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>

namespace volute::models {
namespace {

constexpr double slope = 0.1;

struct Residual : nn::Layer {
  nn::Conv1d conv1, conv2;
  VOLUTE_MEMBERS(conv1, conv2)

  Residual(std::int64_t width, std::int64_t dilation)
      : conv1(width, width, 3, {.padding = dilation, .dilation = dilation}), conv2(width, width, 3, {.padding = 1}) {}

  Tensor forward(const Tensor& x) const override { return conv2(leaky_relu(conv1(leaky_relu(x, slope)), slope)) + x; }
};

}  // namespace

Vocoder::Vocoder(const Options& options)
    : conv_pre(options.channels.value_or(80), 256, 7, {.padding = 3}),
      conv_post(32, options.classes.value_or(1), 7, {.padding = 3}) {
  std::int64_t width = 256;
  for (const std::int64_t factor : {8, 8, 4}) {
    ups.emplace_back(width, width / 2, 2 * factor, nn::ConvTransposeOptions{.stride = factor, .padding = factor / 2});
    width /= 2;
    blocks.emplace_back(Residual(width, 1), Residual(width, 3), Residual(width, 9));
  }
}

Tensor Vocoder::forward(const Tensor& x) const {
  Tensor y = conv_pre(x);
  for (std::size_t i = 0; i < ups.size(); ++i) y = blocks[i](ups[i](leaky_relu(y, slope)));
  return tanh(conv_post(leaky_relu(y, slope)));
}

VocoderDiscriminator::VocoderDiscriminator(const Options& options)
    : conv_post(512, options.classes.value_or(1), 3, {.padding = 1}) {
  convs.emplace_back(options.channels.value_or(1), 16, 15, nn::ConvOptions{.padding = 7});
  for (const auto& [in, out] : {std::pair(16, 64), {64, 256}, {256, 512}}) {
    convs.emplace_back(in, out, 41, nn::ConvOptions{.stride = 4, .padding = 20, .groups = out / 16});
  }
  convs.emplace_back(512, 512, 5, nn::ConvOptions{.padding = 2});
}

Tensor VocoderDiscriminator::forward(const Tensor& x) const {
  Tensor y = x;
  for (const nn::Conv1d& conv : convs) y = leaky_relu(conv(y), slope);
  return conv_post(y);
}

}  // namespace volute::models
