// How a thread of the depthwise kernels finds and reads its rows. strips.cuh describes the scheme.
#pragma once

#include "conv/operands.cuh"

constexpr int V = tiling.vector;
constexpr int channels = filter.groups;
constexpr Axis down = tiling.down();
constexpr Axis across = tiling.across();
constexpr int open = tiling.open();
constexpr int inner = tiling.inner();
constexpr int span = tiling.span();
constexpr int fed = down.sources();
/// A cell's last source row is the last row of a step, so its first step may start with rows that it does not need.
constexpr int skew = open * fed - down.span(1);

/// Whether row `row` of a step meets tap `tap` in target row `target` of the open cell `cell`. The oldest cell is 0.
constexpr bool meets(int cell, int target, int tap, int row) {
  const int source = down.local_source(target, tap);
  return source >= 0 && source == (open - 1 - cell) * fed + row - skew;
}

/// The place in the filter of an inner tap of an outer tap, or -1 beyond the end of a filter row.
DEVICE int filter_tap(int padded) {
  constexpr int taps = filter.axes[2].taps;
  constexpr int length = tiling.pieces() * tiling.piece;
  if constexpr (length == taps) return padded;
  return padded % length < taps ? padded / length * taps + padded % length : -1;
}

/// A thread's channels and columns.
struct Strip {
  int block_row = blockIdx.x / tiling.columns();
  int first_channel = blockIdx.x % tiling.slabs() * tiling.slab();
  int lane = threadIdx.x % tiling.lanes;
  bool active = first_channel + lane * V < channels;
  int channel = active ? first_channel + lane * V : 0;
  int band, source_column, target_column;

  DEVICE explicit Strip(const Geometry& geometry) {
    const u32 worker = block_row * tiling.workers + threadIdx.x / tiling.lanes;
    const u32 strips = tiling.strips(geometry);
    const int phase = worker % strips % across.pitch();
    const int cell = worker % strips / across.pitch() * tiling.cells;
    band = worker / strips;
    source_column = across.first_source(phase, cell);
    target_column = across.first_target(phase, cell);
  }

  DEVICE int column_of(int outer) const {
    constexpr int shift = tiling.piece * across.dilation / across.targets();
    return source_column + outer % tiling.pieces() * (across.transposed ? -shift : shift);
  }
};

/// The part of a band that lies in one plane and phase. Rows are numbered through the whole tensor, and -1 is none.
struct Run {
  const Geometry& geometry;
  int sample, plane, phase, cell, count;

  DEVICE int steps() const { return count + open - 1; }
  DEVICE int top() const { return down.first_source(phase, cell) - skew; }
  /// The steps before the first and from the end on read only padding.
  DEVICE int first_step() const {
    return smaller(larger(down.pitch() - 1 - top(), 0) / (down.pitch() * fed), open - 1);
  }
  DEVICE int end_step() const {
    if (!tiling.slides) return steps();
    return smaller(divide_up(larger(geometry.source.sizes[1] - top(), 0), down.pitch() * fed), steps());
  }

  DEVICE int source_row(int step, int row, int outer) const {
    const int taps = outer / tiling.pieces();
    const int z = filter.axes[0].source(plane, taps / tiling.outer_rows());
    const int y = tiling.slides ? top() + (step * fed + row) * down.pitch()
                                : filter.axes[1].source(cell + step, taps % tiling.outer_rows());
    const int* sizes = geometry.source.sizes;
    return step < steps() && within(z, sizes[0]) && within(y, sizes[1]) ? (sample * sizes[0] + z) * sizes[1] + y : -1;
  }

  DEVICE int target_row(int nth_cell, int row) const {
    const int y = down.first_target(phase, cell + nth_cell) + row;
    const int* sizes = geometry.target.sizes;
    return within(nth_cell, count) && y < sizes[1] ? (sample * sizes[0] + plane) * sizes[1] + y : -1;
  }
};

template <class Visit>
DEVICE void for_each_run(const Geometry& geometry, const Strip& strip, const Visit& visit) {
  const u32 cells = down.cells(geometry.target.sizes[1]);
  const u32 planes = geometry.target.sizes[0];
  const int end = strip.active ? smaller((strip.band + 1) * geometry.band, tiling.height(geometry)) : 0;
#pragma unroll 1
  for (int next = strip.band * geometry.band; next < end;) {
    const u32 column = next / cells;
    const int cell = next % cells;
    const int count = smaller(cells - cell, end - next);
    const u32 plane = column / down.pitch();
    visit(Run{geometry, int(plane / planes), int(plane % planes), int(column % down.pitch()), cell, count});
    next += count;
  }
}

/// A strip's pixels in one row, on their way through a Reader or Writer.
template <class Port, bool IsSource>
class Row {
  static constexpr int count = IsSource ? span : tiling.targets();
  static constexpr Columns sure = IsSource ? tiling.sure_sources : tiling.sure_targets;

 public:
  /// Starts the loads, and waits for none.
  DEVICE void fetch(const Port& port, const Image& image, int row, int column, int channel) {
    const int pixel = row * image.sizes[2];
    live_ = row >= 0;
    inside_ = Columns::inside(column, count, across.pitch(), image.sizes[2]);
    first_ = {i64(pixel + column) * channels + channel, sample_of(image, pixel)};
    UNROLL for (int i = 0; i < count; ++i) {
      if (has(i)) fetched_[i] = port.fetch(place(i));
    }
  }

  DEVICE bool live() const { return live_; }

  DEVICE void read(const Port& reader, f32 (&values)[count][V]) const {
    UNROLL for (int i = 0; i < count; ++i) {
      Pack<T, V> pack = reader.apply(fetched_[i]);
      if (!has(i)) pack = {};
      UNROLL for (int v = 0; v < V; ++v) values[i][v] = pack[v];
    }
  }

  DEVICE void write(Port& writer, const f32 (&values)[count][V]) const {
    if (!live_) return;
    UNROLL for (int i = 0; i < count; ++i) {
      if (has(i)) writer.write(place(i), Pack<T, V>::of(values[i]), fetched_[i]);
    }
  }

 private:
  DEVICE bool has(int i) const {
    return live_ && (i >= sure.begin || i >= inside_.begin) && (i < sure.end || i < inside_.end);
  }
  DEVICE Place place(int i) const { return {first_.offset + i64(i) * across.pitch() * channels, first_.sample}; }

  typename Port::Fetched fetched_[count] = {};
  Place first_;
  Columns inside_;
  bool live_;
};
