// Convolutions of [N, C, ...], or of one sample [C, ...]. Lists hold one number, or one for each dimension.
#pragma once

#include <volute/nn/weighted.hpp>
#include <volute/ops/conv.hpp>

#include <cstdint>
#include <string>

namespace volute::nn {

struct ConvOptions {
  Ints stride = 1;
  Padding padding = {};
  Ints dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
  PaddingMode padding_mode = PaddingMode::zeros;
  double padding_value = 0;  ///< For PaddingMode::constant.
  DType dtype = DType::f32;
  Device device = {};
};

/// A convolution in any number of dimensions. Its weight is [out_channels, in_channels / groups, kernel...].
class VOLUTE_API ConvBase : public Weighted {
 public:
  ConvBase(int dimensions, std::int64_t in_channels, std::int64_t out_channels, const Ints& kernel_size,
           const ConvOptions& options);

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  Shape shape_;
  volute::ConvOptions options_;
};

/// A convolution in D dimensions.
template <int D>
struct Conv : ConvBase {
  Conv(std::int64_t in_channels, std::int64_t out_channels, const Ints& kernel_size, const ConvOptions& options = {})
      : ConvBase(D, in_channels, out_channels, kernel_size, options) {}
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct ConvTransposeOptions {
  Ints stride = 1;
  Ints padding = 0;         ///< Taken off both ends of the output.
  Ints output_padding = 0;  ///< Added to its far end. Less than the stride or the dilation.
  std::int64_t groups = 1;
  bool bias = true;
  Ints dilation = 1;
  DType dtype = DType::f32;
  Device device = {};
};

/// A transposed convolution in any number of dimensions. Its weight is [in_channels, out_channels / groups, kernel...].
class VOLUTE_API ConvTransposeBase : public Weighted {
 public:
  ConvTransposeBase(int dimensions, std::int64_t in_channels, std::int64_t out_channels, const Ints& kernel_size,
                    const ConvTransposeOptions& options);

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  [[nodiscard]] int output_axis() const override { return 1; }

  Shape shape_;
  volute::ConvTransposeOptions options_;
};

/// A transposed convolution in D dimensions.
template <int D>
struct ConvTranspose : ConvTransposeBase {
  ConvTranspose(std::int64_t in_channels, std::int64_t out_channels, const Ints& kernel_size,
                const ConvTransposeOptions& options = {})
      : ConvTransposeBase(D, in_channels, out_channels, kernel_size, options) {}
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace volute::nn
