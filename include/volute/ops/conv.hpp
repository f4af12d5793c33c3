// Convolution in 1, 2 or 3 dimensions, by the rank of x [N, C, ...]. It follows Autocast.
#pragma once

#include <volute/ops/join.hpp>
#include <volute/tensor.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>

namespace volute {

/// How many cells a convolution adds around its input. Lists hold one number for all dimensions, or one for each.
class Padding {
 public:
  struct Sides {
    Ints before = 0;
    Ints after = 0;
  };

  /// None.
  Padding() = default;
  /// As many before as after.
  Padding(const Ints& amounts) : sides_{amounts, amounts} {}
  template <std::integral T>
  Padding(T amount) : Padding(Ints(amount)) {}
  Padding(std::initializer_list<std::int64_t> amounts) : Padding(Ints(amounts)) {}

  [[nodiscard]] static Padding uneven(const Sides& sides) {
    Padding padding;
    padding.sides_ = sides;
    return padding;
  }
  /// Makes the output's size the input's over the stride, rounded up. An odd cell goes at the end.
  [[nodiscard]] static Padding same() {
    Padding padding;
    padding.same_ = true;
    return padding;
  }

  [[nodiscard]] bool is_same() const { return same_; }
  /// Zeros for same(), whose amounts depend on the convolution.
  [[nodiscard]] const Sides& sides() const { return sides_; }

 private:
  Sides sides_;
  bool same_ = false;
};

/// Lists hold one number for all dimensions, or one for each.
struct ConvOptions {
  Ints stride = 1;
  Padding padding = {};
  Ints dilation = 1;
  std::int64_t groups = 1;
  PaddingMode padding_mode = PaddingMode::zeros;
  double padding_value = 0;  ///< For PaddingMode::constant.
};

/// Convolves x with weight [C_out, C / groups, ...].
VOLUTE_API Tensor conv(const Tensor& x, const Tensor& weight, const ConvOptions& options = {});
/// The same, plus bias [C_out] if it is defined.
VOLUTE_API Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options = {});

/// The gradients of conv for its input and its weight, given that of its output. Both are differentiable.
VOLUTE_API Tensor conv_data_grad(const Tensor& dy, const Tensor& weight, const Shape& input_shape,
                                 const ConvOptions& options = {});
VOLUTE_API Tensor conv_weight_grad(const Tensor& dy, const Tensor& x, const Shape& weight_shape,
                                   const ConvOptions& options = {});

struct ConvTransposeOptions {
  Ints stride = 1;
  Ints padding = 0;         ///< Taken off both ends of the output.
  Ints output_padding = 0;  ///< Added to its far end. Less than the stride or the dilation.
  std::int64_t groups = 1;
  Ints dilation = 1;
};

/// The transposed convolution of x with weight [C, C_out / groups, ...].
VOLUTE_API Tensor conv_transpose(const Tensor& x, const Tensor& weight, const ConvTransposeOptions& options = {});
/// The same, plus bias [C_out] if it is defined.
VOLUTE_API Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                 const ConvTransposeOptions& options = {});

}  // namespace volute
