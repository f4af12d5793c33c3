// Pieces that several classifiers share.
#pragma once

#include <volute/models.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>

namespace volute::models {

inline std::int64_t classes_of(const Options& options) { return options.classes.value_or(1000); }
inline std::int64_t channels_of(const Options& options) { return options.channels.value_or(3); }

/// A convolution that a norm follows: it has no bias, keeps the size at stride 1, and starts as He et al. suggest.
inline nn::Conv2d plain_conv(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1,
                             std::int64_t groups = 1) {
  nn::Conv2d conv(in, out, kernel, {.stride = stride, .padding = kernel / 2, .groups = groups, .bias = false});
  nn::init::kaiming_normal(conv.weight, 0, nn::init::Fan::out);
  return conv;
}

/// plain_conv, batch norm and any activation.
template <class... Activation>
nn::Sequential conv_norm(std::int64_t in, std::int64_t out, std::int64_t kernel, std::int64_t stride = 1,
                         std::int64_t groups = 1) {
  return nn::Sequential(plain_conv(in, out, kernel, stride, groups), nn::BatchNorm2d(out), Activation()...);
}

}  // namespace volute::models
