// Dense 3x3 convolution by F(4x4, 3x3): 36 matrix products for each block of tiles, with a quarter of the arithmetic.
// A third dimension is not transformed; its taps count as more channels.
#include "products/sweep.hpp"

namespace volute::cpu {
namespace {

constexpr int64_t points = 36;

// A matrix for each point of the transformed domain.
class Planes {
 public:
  Planes(int64_t rows, int64_t columns)
      : stride(spread(columns)), plane(spread(rows * stride)), memory_(points * plane + step_group) {}

  [[nodiscard]] float* at(int64_t point, int64_t row, int64_t column) const {
    return memory_.data() + point * plane + row * stride + column;
  }

  int64_t stride;
  int64_t plane;

 private:
  Floats memory_;
};

class WinogradBase : public ConvKernel {
 protected:
  explicit WinogradBase(const vl_task& task)
      : ConvKernel(task),
        sweep_(sweeps_[0]),
        grid_{sweep_.count[0], divide_up(sweep_.count[1], 4), divide_up(sweep_.count[2], 4)},
        tiles_(conv_.batch * backend::volume(grid_)),
        layers_(std::ssize(sweep_.taps) / 9),
        depth_(layers_ * source_width_) {}

  // Tiles go in strips that fit the first cache.
  template <class Visit>
  void for_each_strip(Range tiles, int64_t channels, const Visit& visit) const {
    for_each_run(grid_, tiles, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      for (int64_t i = 0; i < length; i += strip_length(channels)) {
        visit(sample, Point{at[0], at[1] * 4, (at[2] + i) * 4}, std::min(strip_length(channels), length - i), done + i);
      }
    });
  }

  static int64_t strip_length(int64_t channels) { return std::clamp<int64_t>(256 / channels, 2, 8); }

  void transform_source(Cursor& cursor, Range tiles, const Planes& to) const {
    const int64_t pixel = round_up(source_width_, step_group);
    const int64_t row = spread((4 * strip_length(source_width_) + 2) * pixel);
    const Floats strip(6 * row);
    const Transform transform = products().winograd.from_input;
    for_each_strip(tiles, source_width_, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      for (int64_t layer = 0; layer < layers_; ++layer) {
        const Point corner{at[0] + sweep_.taps[9 * layer].offset[0], at[1] + sweep_.low[1], at[2] + sweep_.low[2]};
        sweep_.stage(cursor, sample, corner, {1, 6, 4 * length + 2}, {0, source_width_}, strip.data(), {0, row, pixel});
        for (int64_t i = 0; i < length; ++i) {
          transform({strip.data() + 4 * i * pixel, row, pixel, to.at(0, done + i, layer * source_width_), 6 * to.plane,
                     to.plane, source_width_});
        }
      }
    });
  }

  // A layer's last vector may spill past its channels.
  [[nodiscard]] int64_t source_columns() const { return depth_ - source_width_ + round_up(source_width_, step_group); }

  const Sweep& sweep_;
  Point grid_;
  int64_t tiles_;
  int64_t layers_;
  int64_t depth_;
};

class WinogradKernel : public WinogradBase {
 public:
  explicit WinogradKernel(const vl_task& task) : WinogradBase(task), panels_({1, 0, target_width_, depth_}) {
    // The more the filter outgrows the cache, the more tiles it should meet on each visit.
    const int64_t most_tiles = depth_ * target_width_ <= 4096 ? 18 : depth_ * target_width_ <= 16384 ? 30 : 66;
    int64_t blocks = divide_up(tiles_, most_tiles);
    if (tiles_ * 2 >= team_.size() * most_tiles || panels_.count < team_.size()) {
      blocks = round_up(blocks, team_.size());
    } else {
      shares_ = team_.size();
    }
    block_ = divide_up(tiles_, blocks);
    if (blocks > 4 * team_.size()) block_ = round_up(block_, row_group);
    set_packing("winograd", panels_.count * points * plane(), panels_.width);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    auto* packed = backend::address<float>(launch.packed);
    if (launch.pack != 0) pack(launch, packed);
    const Widened bias(bias_, launch);
    const Results results(target_, launch, team_);
    const int64_t blocks = divide_up(tiles_, block_);
    team_.split(blocks * shares_, [&](int part, Range jobs) {
      const Planes v(block_, source_columns());
      const Planes m(block_, panels_.width);
      Cursor source(source_, launch);
      Cursor sink(results, part);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Range tiles = piece(job % blocks, block_, tiles_);
        transform_source(source, tiles, v);
        const Range panels = share(job / blocks, shares_, panels_.count);
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
          const Range channels = piece(panel, panels_.width, target_width_);
          for (int64_t point = 0; point < points; ++point) {
            products().multiply({v.at(point, 0, 0), v.stride, 1, packed + (panel * points + point) * plane(),
                                 panels_.width, m.at(point, 0, 0), m.stride, tiles.size(), channels.size(), depth_});
          }
          emit(m, tiles, channels, bias.data(), sink);
        }
      }
    });
    results.finish();
  }

 private:
  [[nodiscard]] int64_t plane() const { return spread(panels_.size); }

  void pack(const vl_launch& launch, float* packed) const {
    constexpr int64_t rows = 16;
    const int64_t width = panels_.width;
    const int64_t pieces = divide_up(source_width_, rows);
    const Load load = mover_for(weight_.dtype).load;
    team_.split(panels_.count * layers_ * pieces, [&](int /*part*/, Range jobs) {
      const int64_t tap_stride = spread(rows * width);
      const Floats taps(9 * tap_stride);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Range sources = piece(job % pieces, rows, source_width_);
        const int64_t layer = job / pieces % layers_;
        const int64_t panel = job / pieces / layers_;
        const Range targets = piece(panel, width, target_width_);
        for (int64_t t = 0; t < 9; ++t) {
          View from = filter(backend::address(launch.bindings[weight_.slot]), 0, sweep_.taps[9 * layer + t].index);
          from.offset += sources.begin * from.row + targets.begin * from.column;
          load(from, {sources.size(), targets.size()}, taps.data() + t * tap_stride, width);
        }
        float* to = packed + panel * points * plane() + (layer * source_width_ + sources.begin) * width;
        products().winograd.from_filter(
            {taps.data(), 3 * tap_stride, tap_stride, to, 6 * plane(), plane(), sources.size() * width});
      }
    });
  }

  void emit(const Planes& m, Range tiles, Range channels, const float* bias, Cursor& sink) const {
    const int64_t pixel = panels_.width;
    const int64_t row = spread(4 * strip_length(pixel) * pixel);
    const Floats strip(4 * row);
    const Transform transform = products().winograd.to_output;
    for_each_strip(tiles, pixel, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      for (int64_t i = 0; i < length; ++i) {
        transform({m.at(0, done + i, 0), 6 * m.plane, m.plane, strip.data() + 4 * i * pixel, row, pixel,
                   channels.size(), bias != nullptr ? bias + channels.begin : nullptr});
      }
      for (int64_t h = 0; h < std::min<int64_t>(4, sweep_.count[1] - at[1]); ++h) {
        const Block block{sweep_.target_pixel(sample, {at[0], at[1] + h, at[2]}),
                          std::min(4 * length, sweep_.count[2] - at[2]), channels};
        sink.write(block, strip.data() + h * row, pixel);
      }
    });
  }

  Panels panels_;
  int64_t block_;       // Tiles in a job.
  int64_t shares_ = 1;  // Of the panels, when there are too few tiles for all threads.
};

class WinogradGradient : public WinogradBase {
 public:
  explicit WinogradGradient(const vl_task& task)
      : WinogradBase(task),
        partials_(weight_, splits_for(backend::element_count(weight_) / 4, tiles_ * 4, team_.size())),
        shares_(std::min(team_.size() / partials_.splits, target_width_)) {
    dy_.source = sweep_.target;
    info.workspace_bytes = partials_.workspace_bytes();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(partials_.splits * shares_, [&](int /*part*/, Range jobs) {
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        run_job(launch, share(job / shares_, partials_.splits, tiles_), share(job % shares_, shares_, target_width_),
                partials_.copy(launch, job / shares_));
      }
    });
    partials_.finish(launch, team_);
  }

 private:
  void run_job(const vl_launch& launch, Range all, Range targets, float* dw) const {
    const int64_t block = even_piece(all.size(), depth_ + targets.size() <= 256 ? 48 : 96);
    const Planes v(block, source_columns());
    const Planes z(block, targets.size());
    Cursor source(source_, launch);
    Cursor dy(target_, launch);
    for (int64_t first = all.begin; first < all.end; first += block) {
      const Range tiles{first, std::min(first + block, all.end)};
      transform_source(source, tiles, v);
      transform_gradient(dy, tiles, targets, z);
      accumulate(v, z, tiles.size(), targets, dw, first > all.begin);
    }
  }

  void transform_gradient(Cursor& cursor, Range tiles, Range channels, const Planes& to) const {
    const int64_t pixel = round_up(channels.size(), step_group);
    const int64_t row = spread(4 * strip_length(pixel) * pixel);
    const Floats strip(4 * row);
    for_each_strip(tiles, pixel, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      dy_.stage(cursor, sample, at, {1, 4, 4 * length}, channels, strip.data(), {0, row, pixel});
      for (int64_t i = 0; i < length; ++i) {
        products().winograd.from_output(
            {strip.data() + 4 * i * pixel, row, pixel, to.at(0, done + i, 0), 6 * to.plane, to.plane, channels.size()});
      }
    });
  }

  // Each piece goes back to the filter's domain at once, where it is a quarter of the size.
  void accumulate(const Planes& v, const Planes& z, int64_t tiles, Range targets, float* dw, bool adds) const {
    const Products& kernels = products();
    const int64_t width = even_piece(source_width_, kernels.panel, kernels.lanes);
    const int64_t height = even_piece(targets.size(), 36, row_group);
    const Planes u(height, width);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      for (int64_t c = 0; c < source_width_; c += width) {
        const int64_t columns = std::min(width, source_width_ - c);
        for (int64_t o = 0; o < targets.size(); o += height) {
          const int64_t rows = std::min(height, targets.size() - o);
          for (int64_t point = 0; point < points; ++point) {
            kernels.multiply({z.at(point, 0, o), 1, z.stride, v.at(point, 0, layer * source_width_ + c), v.stride,
                              u.at(point, 0, 0), u.stride, rows, columns, tiles});
          }
          for (int64_t r = 0; r < rows; ++r) {
            float* to = dw + ((targets.begin + o + r) * filter_size_ + 9 * layer) * source_width_ + c;
            kernels.winograd.to_filter(
                {u.at(0, r, 0), 6 * u.plane, u.plane, to, 3 * source_width_, source_width_, columns, nullptr, adds});
          }
        }
      }
    }
  }

  Partials partials_;
  int64_t shares_;  // Of the output channels.
  Sweep dy_{};      // Only to stage from.
};

}  // namespace

bool suits_winograd(const vl_conv& conv) {
  const vl_window& window = conv.window;
  const auto is_plain = [&](int axis) { return window.kernel[axis] == 3 && window.dilation[axis] == 1; };
  return conv.groups == 1 && is_plain(1) && is_plain(2) && backend::volume(window.stride) == 1 &&
         std::min(conv.in_channels, conv.out_channels) >= 16;
}

KernelPointer winograd_kernel(const vl_task& task) {
  if (is_summed(task.ops[0])) return std::make_unique<WinogradGradient>(task);
  return std::make_unique<WinogradKernel>(task);
}

}  // namespace volute::cpu
