// The short-time Fourier transform.
#pragma once

#include <volute/ops/join.hpp>
#include <volute/tensor.hpp>

#include <cstdint>
#include <optional>

namespace volute {

struct StftOptions {
  std::optional<std::int64_t> hop_length = {};  ///< n_fft / 4 by default.
  std::optional<std::int64_t> win_length = {};  ///< The window's length, or n_fft. A shorter window is centred.
  Tensor window = {};                           ///< Ones by default.
  bool center = true;                           ///< Pads both ends by n_fft / 2.
  PaddingMode pad_mode = PaddingMode::reflect;
  bool normalized = false;  ///< Divides by sqrt(n_fft).
  bool onesided = true;     ///< Keeps n_fft / 2 + 1 frequencies.
};

/// [..., time] to [..., frequencies, frames, 2], with the real and imaginary parts last. It ignores Autocast.
VOLUTE_API Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options = {});

/// The Hann window: periodic for spectra, or symmetric for filter design.
VOLUTE_API Tensor hann_window(std::int64_t length, bool periodic = true, const TensorOptions& options = {});

}  // namespace volute
