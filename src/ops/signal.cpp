#include <volute/ops/matmul.hpp>
#include <volute/ops/signal.hpp>

#include <cmath>
#include <numbers>

#include "ops/common.hpp"

namespace volute {

// The frames are multiplied by the Fourier basis, which at the usual sizes suits the hardware as well as an FFT.
Tensor stft(const Tensor& x, std::int64_t n_fft, const StftOptions& options) {
  constexpr const char* op = "stft";
  expect_floating(op, x);
  const std::int64_t hop = options.hop_length.value_or(n_fft / 4);
  const std::int64_t length = options.win_length.value_or(options.window.defined() ? options.window.numel() : n_fft);
  require(x.rank() > 0 && hop > 0 && length > 0 && length <= n_fft,
          "{}: a hop of {} and a window of {} do not fit n_fft {} and the shape {}", op, hop, length, n_fft, x.shape());
  const TensorOptions real{wide(x.dtype()), x.device()};
  const Tensor window = options.window.defined() ? options.window : ones(length, real);
  require(window.shape() == Shape(length), "{}: expected a window of shape [{}], not {}", op, length, window.shape());
  const Tensor signal = options.center ? pad(wide(x), {n_fft / 2, n_fft / 2}, options.pad_mode) : wide(x);
  require(signal.size(-1) >= n_fft, "{}: {} samples do not fill a frame of {}", op, signal.size(-1), n_fft);

  const auto count = [&](std::int64_t stop) { return arange(stop, {.device = x.device()}); };
  const std::int64_t frames = (signal.size(-1) - n_fft) / hop + 1;
  const std::int64_t frequencies = options.onesided ? n_fft / 2 + 1 : n_fft;
  const Tensor times = count(length) + (n_fft - length) / 2;
  const Tensor angles = multiply(remainder(times.unsqueeze(1) * count(frequencies), n_fft),
                                 -2 * std::numbers::pi / static_cast<double>(n_fft), *real.dtype);
  const double scale = options.normalized ? 1 / std::sqrt(n_fft) : 1;
  const Tensor basis =
      stack({cos(angles), sin(angles)}, -1).flatten(1) * multiply(window, scale, *real.dtype).unsqueeze(1);

  Shape shape = x.shape();
  shape[x.rank() - 1] = frames;
  shape.push_back(length);
  const Tensor framed =
      take(signal, x.rank() - 1, ((count(frames) * hop).unsqueeze(1) + times).flatten()).reshape(shape);
  shape[x.rank()] = frequencies;
  shape.push_back(2);
  const DType dtype = summed(x.dtype());
  const Autocast off(std::nullopt);
  return matmul(framed, basis).reshape(shape).transpose(-3, -2).to(dtype);
}

Tensor hann_window(std::int64_t length, bool periodic, const TensorOptions& options) {
  if (length <= 1) return ones(length, options);
  const DType dtype = options.dtype.value_or(DType::f32);
  const double step = 2 * std::numbers::pi / static_cast<double>(periodic ? length : length - 1);
  return fma(cos(arange(length, {wide(dtype), options.device}) * step), -0.5, 0.5, dtype);
}

}  // namespace volute
