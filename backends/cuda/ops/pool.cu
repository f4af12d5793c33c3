// Pooling and its gradient, with the task's loops around them. A thread keeps V channels and goes through pixels.
#include "ops/window.cuh"

using T = Output::Element;
using Taps = Pack<Tap, V>;
using Reader = Input0::Reader<V>;
enum Mode { max_pool, average, average_padded };

/// The window along one axis. A small one is compiled in, so that the loops over it unroll.
struct Axis {
  Index input, output, kernel, stride, dilation, before, after;

  template <int D>
  static DEVICE Axis of(const Window& w) {
    if (D < first_axis) return {1, 1, 1, 1, 1, 0, 0};
    constexpr Index kernel = kernels[D], stride = strides[D], dilation = dilations[D];
    if (known)
      return {Index(w.input[D]), Index(w.output[D]), kernel, stride, dilation, Index(w.before[D]), Index(w.after[D])};
    return {Index(w.input[D]),    Index(w.output[D]), Index(w.kernel[D]), Index(w.stride[D]),
            Index(w.dilation[D]), Index(w.before[D]), Index(w.after[D])};
  }

  /// How many cells of an output's window count towards its average.
  DEVICE Index cells(Index at) const {
    const auto below = [&](Index end) {
      return min(max(end - (at * stride - before) + dilation - 1, Index(0)) / dilation, kernel);
    };
    return mode == average_padded ? below(input + after) : below(input) - below(0);
  }
};

/// A pixel on the other side of the op that one step of the window meets.
struct Neighbour {
  Index pixel = 0;
  Index cell = 0;
  Index divisor = 1;
  bool exists = true;
};

struct Geometry {
  Axis axes[3];

  /// The gradient steps through outputs, which skips the cells that the stride rules out.
  DEVICE Index steps(int d) const {
    return gradient ? (axes[d].kernel - 1) * axes[d].dilation / axes[d].stride + 1 : axes[d].kernel;
  }
  DEVICE Index steps() const { return steps(0) * steps(1) * steps(2); }

  DEVICE Neighbour neighbour(const Position<Index>& position, Index step) const {
    const Index taken[3] = {step / steps(2) / steps(1), step / steps(2) % steps(1), step % steps(2)};
    Neighbour result{position.sample};
    result.exists = step < steps();
    UNROLL for (int d = first_axis; d < 3; ++d) {
      const Axis& axis = axes[d];
      const Index own = position.at[d];
      const Index at = gradient ? (own + axis.before) / axis.stride - taken[d]
                                : own * axis.stride + taken[d] * axis.dilation - axis.before;
      const Index reach = gradient ? own + axis.before - at * axis.stride : taken[d] * axis.dilation;
      const Index size = gradient ? axis.output : axis.input;
      result.exists &= at >= 0 && at < size && reach % axis.dilation == 0 && reach / axis.dilation < axis.kernel;
      result.pixel = result.pixel * size + at;
      result.cell = result.cell * axis.kernel + reach / axis.dilation;
      result.divisor *= axis.cells(gradient ? at : own);
    }
    return result;
  }
};

struct Sums {
  Value<T> values[V];
  Value<Tap> winners[V] = {};
  bool empty = true;

  DEVICE Sums() { UNROLL for (auto& value : values) value = mode == max_pool && !gradient ? least<Value<T>> : 0; }

  DEVICE void add(const Pack<T, V>& x, const Taps& taps, const Neighbour& neighbour) {
    UNROLL for (int i = 0; i < V; ++i) {
      if (mode != max_pool) {
        values[i] += x[i] * (1 / Value<T>(neighbour.divisor));
      } else if (gradient) {
        values[i] += int(taps[i]) == int(neighbour.cell) ? x[i] : 0;
      } else {
        if (empty || op::greater(x[i], values[i])) winners[i] = u32(neighbour.cell);
        values[i] = op::maximum(values[i], x[i]);
      }
    }
    empty = false;
  }
};

extern "C" __global__ __launch_bounds__(256) void pool(const __grid_constant__ Operands operands,
                                                       const __grid_constant__ Window window, Tap* taps,
                                                       Output::Partial* partials, i64 pixels, int channels, int width) {
  extern __shared__ __align__(16) char shared[];
  const Geometry geometry{{Axis::of<0>(window), Axis::of<1>(window), Axis::of<2>(window)}};
  const int depth = blockDim.x / width;
  const int wanted = (blockIdx.x * width + threadIdx.x % width) * V;
  const int channel = min(wanted, channels - V);
  begin_kernel();
  const Reader reader(operands, channel);
  Output::Writer<V> writer(operands, channel);
  for (Index pixel = blockIdx.y * depth + threadIdx.x / width; pixel < pixels && wanted < channels;
       pixel += gridDim.y * depth) {
    const Position<Index> position(pixel, gradient ? window.input : window.output, first_axis);
    const Place place{i64(pixel) * channels + channel, int(position.sample)};
    const auto others = writer.fetch(place);
    Sums sums;
    for (Index first = 0; first < geometry.steps(); first += unroll) {
      Reader::Fetched fetched[unroll];
      Taps winners[unroll];
      UNROLL for (int u = 0; u < unroll; ++u) {
        const Neighbour neighbour = geometry.neighbour(position, first + u);
        const i64 offset = i64(neighbour.pixel) * channels + channel;
        if (neighbour.exists) fetched[u] = reader.fetch({offset, place.sample});
        if (neighbour.exists && gradient && has_taps) winners[u] = Taps::load(taps + offset);
      }
      UNROLL for (int u = 0; u < unroll; ++u) {
        const Neighbour neighbour = geometry.neighbour(position, first + u);
        if (neighbour.exists) sums.add(reader.apply(fetched[u]), winners[u], neighbour);
      }
    }
    writer.write(place, Pack<T, V>::of(sums.values), others);
    if (has_taps && !gradient) Taps::of(sums.winners).store(taps + place.offset);
  }
  writer.store_partials(shared, partials + i64(blockIdx.y) * channels, width, wanted < channels);
}
