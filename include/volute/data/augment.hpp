// Preparing pictures: one at a time on the host as u8 [C, H, W], and then by the batch on the device.
#pragma once

#include <volute/data/random.hpp>
#include <volute/tensor.hpp>

#include <cstdint>
#include <vector>

namespace volute::data {

/// Which part of a picture to take, and at what size.
struct Framing {
  Ints size = {};          ///< Of the result: one number, or height and width. Empty keeps the picture's.
  double centre = 1;       ///< Takes this share of the largest central part that fits. ImageNet models expect 0.875.
  double min_area = 1;     ///< Below 1, takes a random part instead, as torchvision's RandomResizedCrop does.
  std::int64_t shift = 0;  ///< Moves the part by up to this many pixels each way. What lies outside is black.
  double flip = 0;         ///< The probability of exchanging left and right.
};

/// Crops, resizes and flips a picture of up to 4 channels, with an antialiased linear filter. A central part gets the
/// bytes that torchvision's Resize and CenterCrop give with Pillow.
VOLUTE_API Tensor frame(const Tensor& picture, const Framing& framing, Random& random);

/// Each list has one number, or one for each channel. The defaults are ImageNet's.
struct Normalization {
  std::vector<float> mean = {0.485F, 0.456F, 0.406F};
  std::vector<float> deviation = {0.229F, 0.224F, 0.225F};
};

/// (x - mean) / deviation in f32, for [C, H, W] or [N, C, H, W]. u8 is first scaled to [0, 1].
VOLUTE_API Tensor normalize(const Tensor& pictures, const Normalization& normalization = {});

/// A batch with class probabilities [N, classes] as its targets, which cross_entropy takes.
struct Mixed {
  Tensor inputs;
  Tensor targets;
};

/// Blends each sample and its label with the one before it, by one weight drawn from Beta(alpha, alpha).
[[nodiscard]] VOLUTE_API Mixed mixup(const Tensor& inputs, const Tensor& labels, std::int64_t classes, double alpha,
                                     Random& random);

}  // namespace volute::data
