// A small GAN vocoder, after Kong et al., "HiFi-GAN".
#pragma once

#include <volute/models/options.hpp>
#include <volute/nn/containers.hpp>
#include <volute/nn/conv.hpp>

#include <vector>

namespace volute::models {

/// The generator: a spectrogram [N, channels, frames] to sound [N, classes, 256 * frames] within [-1, 1]. By default it
/// takes 80 bands and makes one channel.
struct VOLUTE_API Vocoder : nn::Layer {
  nn::Conv1d conv_pre;
  std::vector<nn::ConvTranspose1d> ups;
  std::vector<nn::Sequential> blocks;
  nn::Conv1d conv_post;
  VOLUTE_MEMBERS(conv_pre, ups, blocks, conv_post)

  explicit Vocoder(const Options& options = {});

  Tensor forward(const Tensor& x) const override;
};

/// Its critic: sound [N, channels, samples] to a score for every 64 samples, [N, classes, ...]. Both default to 1.
struct VOLUTE_API VocoderDiscriminator : nn::Layer {
  std::vector<nn::Conv1d> convs;
  nn::Conv1d conv_post;
  VOLUTE_MEMBERS(convs, conv_post)

  explicit VocoderDiscriminator(const Options& options = {});

  Tensor forward(const Tensor& x) const override;
};

}  // namespace volute::models
