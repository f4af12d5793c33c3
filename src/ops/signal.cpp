#include <volute/ops/matmul.hpp>
#include <volute/ops/signal.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/common.hpp"

namespace volute {

namespace {

// [n_fft, signals, frames], which overlap in the memory of the signals.
Tensor frames_of(const Tensor& signals, std::int64_t n_fft, std::int64_t hop) {
  const Layout& layout = layout_of(signals);
  const std::int64_t length = signals.size(1);
  const std::int64_t frames = (length - n_fft) / hop + 1;
  const std::int64_t step = layout.strides[1];
  const Layout framed{
      {n_fft, signals.size(0), frames}, {step, layout.strides[0], std::min(hop, length) * step}, layout.offset};
  return History("stft", runtime::view(signals, framed)).wrt(signals, [=](const Tensor& dy) {
    const TensorOptions there{.device = dy.device()};
    const Tensor places = (arange(frames, there) * hop).unsqueeze(1) + arange(n_fft, there);
    return spread(dy.permute({1, 2, 0}).flatten(1), 1, places.flatten(), length);
  });
}

// The real and imaginary parts of the n-th root of unity to these powers.
std::pair<Tensor, Tensor> roots(const Tensor& powers, std::int64_t n, DType dtype) {
  const Tensor angles = multiply(remainder(powers, n), -2 * std::numbers::pi / static_cast<double>(n), dtype);
  return {cos(angles), sin(angles)};
}

// The first frequencies of each column of x, as [frequencies, 2, columns]. It is one step of Cooley and Tukey's method:
// transforms of `outer` samples that lie `inner` apart, then of `inner` neighbours, each as a matrix product.
Tensor fourier(const Tensor& x, std::int64_t frequencies) {
  const auto [n, columns] = std::pair(x.size(0), x.size(1));
  auto outer = static_cast<std::int64_t>(std::sqrt(n));
  while (n % outer != 0) --outer;
  const std::int64_t inner = n / outer;
  const std::int64_t high = (frequencies + outer - 1) / outer;
  const auto count = [&](std::int64_t stop) { return arange(stop, {.device = x.device()}); };

  const auto [real, imaginary] = roots(count(outer).unsqueeze(1) * count(outer), outer, x.dtype());
  const Tensor first = stack({real, imaginary}, 1).reshape({2 * outer, outer});
  const Tensor halfway = matmul(first, x.reshape({outer, inner * columns})).reshape({outer, 2 * inner, columns});
  const Tensor frequency = count(high * outer).reshape({high, outer, 1}).transpose(0, 1);
  const auto [c, s] = roots(frequency * count(inner), n, x.dtype());
  const Tensor second = cat({c, -s, s, c}, 2).reshape({outer, 2 * high, 2 * inner});
  const Tensor spectrum = matmul(second, halfway).reshape({outer, high, 2, columns}).transpose(0, 1);
  return spectrum.flatten(0, 1).slice(0, 0, frequencies);
}

}  // namespace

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

  Shape shape = x.shape();
  shape[x.rank() - 1] = 1;
  const Tensor frames = frames_of(signal.reshape({shape.numel(), signal.size(-1)}), n_fft, hop);
  const std::int64_t margin = (n_fft - length) / 2;
  const Tensor weights = multiply(window, options.normalized ? 1 / std::sqrt(n_fft) : 1, *real.dtype);
  const Tensor weighted = frames * along_axis(pad(weights, {margin, n_fft - length - margin}), 0, 3);
  const DType dtype = summed(x.dtype());
  const Autocast off(std::nullopt);
  const std::int64_t frequencies = options.onesided ? n_fft / 2 + 1 : n_fft;
  const Tensor spectra = fourier(arranged(weighted, row_major(frames.shape()), *real.dtype).flatten(1), frequencies);

  shape[x.rank() - 1] = frequencies;
  shape.push_back(frames.size(2));
  shape.push_back(2);
  return spectra.reshape({frequencies, 2, frames.size(1), frames.size(2)})
      .permute({2, 0, 3, 1})
      .reshape(shape)
      .to(dtype);
}

Tensor hann_window(std::int64_t length, bool periodic, const TensorOptions& options) {
  if (length <= 1) return ones(length, options);
  const DType dtype = options.dtype.value_or(DType::f32);
  const double step = 2 * std::numbers::pi / static_cast<double>(periodic ? length : length - 1);
  return fma(cos(arange(length, {wide(dtype), options.device}) * step), -0.5, 0.5, dtype);
}

}  // namespace volute
