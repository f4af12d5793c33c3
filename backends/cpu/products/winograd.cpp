// Convolution by F(4x4, 3x3) or F(2x2, 5x5): 36 matrix products for each block of tiles, with a quarter or a third of
// the arithmetic. A third dimension is not transformed; its taps count as more channels. Narrow groups go in bundles,
// which are transformed together. With dilation, each tile takes pixels that are that far apart.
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
        side_(conv_.window.kernel[2]),
        tile_(7 - side_),
        transforms_(side_ == 3 ? products().winograd3 : products().winograd5),
        gap_(conv_.window.dilation[2]),
        grid_{sweep_.count[0], gap_ * gap_ * divide_up(sweep_.count[1], gap_ * tile_),
              divide_up(sweep_.count[2], gap_ * tile_)},
        tiles_(conv_.batch * backend::volume(grid_)),
        layers_(conv_.window.kernel[0]),
        depth_(layers_ * source_width_),
        bundle_(std::clamp<int64_t>(products().panel / std::max(source_width_, target_width_), 1, conv_.groups)),
        bundles_(divide_up(conv_.groups, bundle_)) {}

  // Tiles go in strips that fit the first cache.
  template <class Visit>
  void for_each_strip(Range tiles, int64_t channels, const Visit& visit) const {
    for_each_run(grid_, tiles, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      const auto [row, phase] = std::div(at[1], gap_ * gap_);
      for (int64_t i = 0; i < length; i += strip_length(channels)) {
        visit(sample, Point{at[0], row * tile_ * gap_ + phase / gap_, (at[2] + i) * tile_ * gap_ + phase % gap_},
              std::min(strip_length(channels), length - i), done + i);
      }
    });
  }

  [[nodiscard]] int64_t strip_length(int64_t channels) const {
    return std::clamp<int64_t>(1024 / channels, 8, 32) / tile_;
  }

  void transform_source(Cursor& cursor, Range tiles, Range groups, const Planes& to) const {
    const Range channels{groups.begin * source_width_, groups.end * source_width_};
    const int64_t pixel = round_up(channels.size(), step_group);
    const int64_t row = spread((tile_ * strip_length(pixel) + side_ - 1) * pixel);
    const Floats strip(6 * row);
    for_each_strip(tiles, pixel, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      for (int64_t layer = 0; layer < layers_; ++layer) {
        const Point corner{at[0] + sweep_.taps[side_ * side_ * layer].offset[0], at[1] + sweep_.low[1],
                           at[2] + sweep_.low[2]};
        sweep_.stage(cursor, sample, corner, {1, 6, tile_ * length + side_ - 1}, channels, strip.data(),
                     {0, row, pixel}, gap_);
        for (int64_t i = 0; i < length; ++i) {
          transforms_.from_input({strip.data() + tile_ * i * pixel, row, pixel,
                                  to.at(0, done + i, layer * source_width_), 6 * to.plane, to.plane, channels.size()});
        }
      }
    });
  }

  // A last vector may spill past its channels.
  [[nodiscard]] int64_t source_columns() const {
    return depth_ - source_width_ + round_up(bundle_ * source_width_, step_group);
  }
  // Some of one group's target channels, or all of a bundle's.
  [[nodiscard]] Range targets_of(Range groups, Range within) const {
    return {groups.begin * target_width_ + within.begin, (groups.end - 1) * target_width_ + within.end};
  }

  const Sweep& sweep_;
  int64_t side_;  // Of the filter.
  int64_t tile_;  // And of a tile of the target.
  const Transforms& transforms_;
  int64_t gap_;
  Point grid_;
  int64_t tiles_;
  int64_t layers_;
  int64_t depth_;
  int64_t bundle_;  // In groups.
  int64_t bundles_;
};

class WinogradKernel : public WinogradBase {
 public:
  explicit WinogradKernel(const vl_task& task) : WinogradBase(task), panels_({conv_.groups, 0, target_width_, depth_}) {
    // The more the filter outgrows the cache, the more tiles it should meet on each visit.
    const int64_t most_tiles = depth_ * target_width_ <= 4096 ? 18 : depth_ * target_width_ <= 16384 ? 30 : 66;
    int64_t blocks = divide_up(tiles_, most_tiles);
    if (tiles_ * bundles_ * 2 < team_.size() * most_tiles && panels_.count >= team_.size()) {
      shares_ = team_.size();
    } else if (bundles_ % team_.size() != 0) {
      blocks = round_up(blocks, team_.size());
    }
    block_ = divide_up(tiles_, blocks);
    if (blocks > 4 * team_.size()) block_ = round_up(block_, row_group);
    set_packing("winograd", panels_.total * points * plane(), panels_.width);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    auto* packed = backend::address<float>(launch.packed);
    if (launch.pack != 0) pack(launch, packed);
    const Widened bias(bias_, launch);
    const Results results(target_, launch, team_);
    const int64_t blocks = divide_up(tiles_, block_);
    team_.split(bundles_ * blocks * shares_, [&](int part, Range jobs) {
      const Planes v(block_, source_columns());
      const Planes m(block_, bundle_ * panels_.width);
      Cursor source(source_, launch);
      Cursor sink(results, part);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Range groups = piece(job % bundles_, bundle_, conv_.groups);
        const Range tiles = piece(job / bundles_ % blocks, block_, tiles_);
        transform_source(source, tiles, groups, v);
        const Range panels = share(job / bundles_ / blocks, shares_, panels_.count);
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
          const Range columns = piece(panel, panels_.width, target_width_);
          for (int64_t i = 0; i < points * groups.size(); ++i) {
            const auto [point, member] = std::div(i, groups.size());
            const float* weights =
                packed + (((groups.begin + member) * panels_.count + panel) * points + point) * plane();
            products().multiply({v.at(point, 0, member * source_width_),
                                 v.stride,
                                 1,
                                 weights,
                                 panels_.width,
                                 m.at(point, 0, member * target_width_),
                                 m.stride,
                                 tiles.size(),
                                 columns.size(),
                                 depth_,
                                 nullptr,
                                 false,
                                 nullptr,
                                 {weights + plane(), static_cast<std::size_t>(point + 1 < points ? plane() : 0)}});
          }
          emit(m, tiles, targets_of(groups, columns), bias.data(), sink);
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
    const int64_t area = side_ * side_;
    const Load load = mover_for(weight_.dtype).load;
    team_.split(panels_.total * layers_ * pieces, [&](int /*part*/, Range jobs) {
      const int64_t tap_stride = spread(rows * width);
      const Floats taps(area * tap_stride);
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const Range sources = piece(job % pieces, rows, source_width_);
        const int64_t layer = job / pieces % layers_;
        const int64_t panel = job / pieces / layers_;
        const Range targets = piece(panel % panels_.count, width, target_width_);
        for (int64_t t = 0; t < area; ++t) {
          View from = filter(backend::address(launch.bindings[weight_.slot]), panel / panels_.count,
                             sweep_.taps[area * layer + t].index);
          from.offset += sources.begin * from.row + targets.begin * from.column;
          load(from, {sources.size(), targets.size()}, taps.data() + t * tap_stride, width);
        }
        float* to = packed + panel * points * plane() + (layer * source_width_ + sources.begin) * width;
        transforms_.from_filter(
            {taps.data(), side_ * tap_stride, tap_stride, to, 6 * plane(), plane(), sources.size() * width});
      }
    });
  }

  void emit(const Planes& m, Range tiles, Range channels, const float* bias, Cursor& sink) const {
    const int64_t pixel = round_up(channels.size(), step_group);
    const int64_t row = spread(tile_ * strip_length(pixel) * pixel);
    const Floats strip(tile_ * row);
    for_each_strip(tiles, pixel, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      for (int64_t i = 0; i < length; ++i) {
        transforms_.to_output({m.at(0, done + i, 0), 6 * m.plane, m.plane, strip.data() + tile_ * i * pixel, row, pixel,
                               channels.size(), bias != nullptr ? bias + channels.begin : nullptr});
      }
      const int64_t width = std::min(tile_ * length, divide_up(sweep_.count[2] - at[2], gap_));
      for (int64_t h = 0; width > 0 && h < tile_ && at[1] + h * gap_ < sweep_.count[1]; ++h) {
        const Block block{sweep_.target_pixel(sample, {at[0], at[1] + h * gap_, at[2]}), width, channels, gap_};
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
        shares_(bundle_ > 1 ? 1 : std::clamp<int64_t>(team_.size() / partials_.splits / bundles_, 1, target_width_)) {
    dy_.source = sweep_.target;
    info.workspace_bytes = partials_.workspace_bytes();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(partials_.splits * bundles_ * shares_, [&](int /*part*/, Range jobs) {
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        const int64_t split = job / shares_ / bundles_;
        run_job(launch, share(split, partials_.splits, tiles_), piece(job / shares_ % bundles_, bundle_, conv_.groups),
                share(job % shares_, shares_, target_width_), partials_.copy(launch, split));
      }
    });
    partials_.finish(launch, team_);
  }

 private:
  void run_job(const vl_launch& launch, Range all, Range groups, Range rows, float* dw) const {
    const Range targets = targets_of(groups, rows);
    const int64_t block = even_piece(all.size(), depth_ + targets.size() <= 256 ? 48 : 96);
    const Planes v(block, source_columns());
    const Planes z(block, targets.size());
    Cursor source(source_, launch);
    Cursor dy(target_, launch);
    for (int64_t first = all.begin; first < all.end; first += block) {
      const Range tiles{first, std::min(first + block, all.end)};
      transform_source(source, tiles, groups, v);
      transform_gradient(dy, tiles, targets, z);
      for (int64_t member = 0; member < groups.size(); ++member) {
        accumulate(v, z, member, {tiles.size(), rows.size()},
                   dw + (targets.begin + member * target_width_) * filter_size_ * source_width_, first > all.begin);
      }
    }
  }

  void transform_gradient(Cursor& cursor, Range tiles, Range channels, const Planes& to) const {
    const int64_t pixel = round_up(channels.size(), step_group);
    const int64_t row = spread(tile_ * strip_length(pixel) * pixel);
    const Floats strip(tile_ * row);
    for_each_strip(tiles, pixel, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
      dy_.stage(cursor, sample, at, {1, tile_, tile_ * length}, channels, strip.data(), {0, row, pixel}, gap_);
      for (int64_t i = 0; i < length; ++i) {
        transforms_.from_output({strip.data() + tile_ * i * pixel, row, pixel, to.at(0, done + i, 0), 6 * to.plane,
                                 to.plane, channels.size()});
      }
    });
  }

  // For one member of a bundle, whose part of z has this extent. Each piece goes back to the filter's domain at once,
  // where it is smaller.
  void accumulate(const Planes& v, const Planes& z, int64_t member, Extent extent, float* dw, bool adds) const {
    const Products& kernels = products();
    const int64_t width = even_piece(source_width_, kernels.panel, kernels.lanes);
    const int64_t height = even_piece(extent.columns, 36, row_group);
    const Planes u(height, width);
    for (int64_t layer = 0; layer < layers_; ++layer) {
      for (int64_t c = 0; c < source_width_; c += width) {
        const int64_t columns = std::min(width, source_width_ - c);
        for (int64_t o = 0; o < extent.columns; o += height) {
          const int64_t rows = std::min(height, extent.columns - o);
          for (int64_t point = 0; point < points; ++point) {
            kernels.multiply({z.at(point, 0, member * target_width_ + o), 1, z.stride,
                              v.at(point, 0, (member + layer) * source_width_ + c), v.stride, u.at(point, 0, 0),
                              u.stride, rows, columns, extent.rows});
          }
          for (int64_t r = 0; r < rows; ++r) {
            float* to = dw + ((o + r) * filter_size_ + side_ * side_ * layer) * source_width_ + c;
            transforms_.to_filter({u.at(0, r, 0), 6 * u.plane, u.plane, to, side_ * source_width_, source_width_,
                                   columns, nullptr, adds});
          }
        }
      }
    }
  }

  Partials partials_;
  int64_t shares_;  // Of a group's output channels.
  Sweep dy_{};      // Only to stage from.
};

}  // namespace

bool suits_winograd(const vl_conv& conv) {
  const vl_window& window = conv.window;
  const int64_t side = window.kernel[2];
  return (side == 3 || side == 5) && window.kernel[1] == side && window.dilation[1] == window.dilation[2] &&
         window.dilation[2] <= std::max<int64_t>(std::min(window.output[1], window.output[2]) / 2, 1) &&
         backend::volume(window.stride) == 1 && (conv.groups == 1 || window.kernel[0] == 1) &&
         std::min(conv.in_channels, conv.out_channels) >= 16 * conv.groups;
}

KernelPointer winograd_kernel(const vl_task& task) {
  if (is_summed(task.ops[0])) return std::make_unique<WinogradGradient>(task);
  return std::make_unique<WinogradKernel>(task);
}

}  // namespace volute::cpu
