// Convolution as matrix products. Each block of windows is unfolded into cache just before it is multiplied.
#include "products/sweep.hpp"

namespace volute::cpu {
namespace {

// Fills a block of the matrix that has a row for each position, and a column for each tap and channel of a group.
class Unfolder {
 public:
  Unfolder(const Sweep& sweep, const Link& source, const vl_launch& launch, int64_t width)
      : sweep_(sweep), cursor_(source, launch), width_(width) {
    // Where taps lie side by side in memory, one copy serves a row of the filter. Stems depend on it.
    if (source.has_loop() || width != source.channels()) return;
    while (merged_ < std::ssize(sweep.taps) &&
           sweep.taps[merged_].offset == Point{sweep.low[0], sweep.low[1], sweep.low[2] + merged_})
      ++merged_;
    if (merged_ != sweep.reach[2]) merged_ = 1;
  }

  void operator()(int64_t group, Range rows, Range columns, Rows to) {
    const int64_t base = group * width_;
    if (sweep_.is_pointwise()) {
      return cursor_.read({rows.begin, rows.size(), {base + columns.begin, base + columns.end}}, to.data, to.stride);
    }
    const Range inside{within(sweep_.low[2]).begin, within(sweep_.low[2] + sweep_.reach[2] - 1).end};
    for_each_run(sweep_.count, rows, [&](int64_t sample, Point at, int64_t length, int64_t done) {
      const int64_t end = at[2] + length;
      float* row = to.data + done * to.stride;
      const auto fill_to = [&](int64_t stop, int64_t merged) {
        const int64_t count = std::min(stop, end) - at[2];
        if (count <= 0) return;
        fill(sample, at, count, base, columns, merged, {row, to.stride});
        at[2] += count;
        row += count * to.stride;
      };
      if (merged_ > 1) {
        fill_to(inside.begin, 1);
        fill_to(inside.end, merged_);
      }
      fill_to(end, 1);
    });
  }

  void foresee(const Block& block, Prefetcher& prefetcher) const {
    if (sweep_.is_pointwise()) cursor_.foresee(block, prefetcher);
  }

 private:
  // The positions along the last axis at which this offset falls inside the source.
  [[nodiscard]] Range within(int64_t offset) const {
    const int64_t step = sweep_.step[2];
    const auto steps = [&](int64_t distance) {
      return distance <= 0 ? 0 : step == 1 ? distance : divide_up(distance, step);
    };
    return {steps(-offset), steps(sweep_.source[2] - offset)};
  }

  void fill(int64_t sample, const Point& at, int64_t count, int64_t base, Range columns, int64_t merged, Rows to) {
    const int64_t span = merged * width_;
    int64_t segment = columns.begin / span;
    for (int64_t column = columns.begin; column < columns.end; ++segment) {
      const Point& offset = sweep_.taps[segment * merged].offset;
      const int64_t channel = base + column - segment * span;
      const int64_t length = std::min((segment + 1) * span, columns.end) - column;
      const int64_t d = at[0] * sweep_.step[0] + offset[0];
      const int64_t h = at[1] * sweep_.step[1] + offset[1];
      const Range valid =
          d >= 0 && d < sweep_.source[0] && h >= 0 && h < sweep_.source[1] ? within(offset[2]) : Range{};
      const int64_t begin = std::clamp<int64_t>(valid.begin - at[2], 0, count);
      const int64_t end = std::clamp(valid.end - at[2], begin, count);
      float* corner = to.data + column - columns.begin;
      for (int64_t r = 0; r < begin; ++r) std::fill_n(corner + r * to.stride, length, 0.F);
      if (begin < end) {
        const int64_t pixel = sweep_.source_pixel(sample, {d, h, (at[2] + begin) * sweep_.step[2] + offset[2]});
        cursor_.read({pixel, end - begin, {channel, channel + length}, sweep_.step[2]}, corner + begin * to.stride,
                     to.stride);
      }
      for (int64_t r = end; r < count; ++r) std::fill_n(corner + r * to.stride, length, 0.F);
      column += length;
    }
  }

  const Sweep& sweep_;
  Cursor cursor_;
  int64_t width_;
  int64_t merged_ = 1;
};

class UnfoldingKernel : public ConvKernel {
 public:
  explicit UnfoldingKernel(const vl_task& task) : ConvKernel(task) {
    int64_t floats = 0;
    for (const Sweep& sweep : sweeps_) {
      const Sizes sizes{conv_.groups, conv_.batch * sweep.positions(), target_width_,
                        std::ssize(sweep.taps) * source_width_};
      floats += products_.emplace_back(sizes, team_.size()).panels.floats();
    }
    set_packing("panels", floats, products_[0].panels.width);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const Widened bias(bias_, launch);
    const Results results(target_, launch, team_);
    auto* packed = backend::address<float>(launch.packed);
    for (std::size_t i = 0; i < sweeps_.size(); ++i) {
      if (launch.pack != 0) pack(sweeps_[i], products_[i].panels, launch, packed);
      team_.split(products_[i].jobs(), [&](int part, Range jobs) {
        Cursor sink(results, part);
        run_jobs(sweeps_[i], products_[i], jobs, launch, packed, bias.data(), sink);
      });
      packed += products_[i].panels.floats();
    }
    results.finish();
  }

 private:
  void pack(const Sweep& sweep, const Panels& panels, const vl_launch& launch, float* packed) const {
    const Load load = mover_for(weight_.dtype).load;
    panels.pack(team_, packed, [&](int64_t group, Range columns, Rows to) {
      for (const Tap& tap : sweep.taps) {
        View from = filter(backend::address(launch.bindings[weight_.slot]), group, tap.index);
        from.offset += columns.begin * from.column;
        load(from, {source_width_, columns.size()}, to.data, to.stride);
        to.data += source_width_ * to.stride;
      }
    });
  }

  void run_jobs(const Sweep& sweep, const RowProduct& product, Range jobs, const vl_launch& launch, const float* packed,
                const float* bias, Cursor& sink) const {
    Unfolder unfold(sweep, source_, launch, source_width_);
    const bool in_order = sweep.target == sweep.count;
    float* x = sweep.is_pointwise() ? source_.plain(launch) : nullptr;
    float* y = in_order ? target_.plain(launch) : nullptr;
    const auto left = [&](int64_t group, Range rows, Range depth, Rows spare) {
      if (x != nullptr)
        return Rows{x + rows.begin * source_.channels() + group * source_width_ + depth.begin, source_.channels()};
      unfold(group, rows, depth, spare);
      return spare;
    };
    const auto place = [&](int64_t group, Range rows, Range columns) {
      return y == nullptr ? Rows{}
                          : Rows{y + rows.begin * target_.channels() + group * target_width_ + columns.begin,
                                 target_.channels()};
    };
    const auto emit = [&](int64_t group, Range rows, Range columns, Rows block) {
      const Range channels{group * target_width_ + columns.begin, group * target_width_ + columns.end};
      if (in_order) return sink.write({rows.begin, rows.size(), channels}, block.data, block.stride);
      for_each_run(sweep.count, rows, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
        sink.write({sweep.target_pixel(sample, at), length, channels, sweep.spacing[2]},
                   block.data + done * block.stride, block.stride);
      });
    };
    const auto foresee = [&](bool is_result, const Block& block, Prefetcher& prefetcher) {
      if (!is_result) return unfold.foresee(block, prefetcher);
      if (in_order) sink.foresee(block, prefetcher);
    };
    product.run(jobs, packed, bias, left, place, emit, foresee);
  }

  std::vector<RowProduct> products_;  // By sweep.
};

class UnfoldingGradient : public ConvKernel {
 public:
  explicit UnfoldingGradient(const vl_task& task)
      : ConvKernel(task),
        product_({conv_.groups, target_width_, filter_size_ * source_width_, conv_.batch * sweeps_[0].positions()},
                 weight_, team_) {
    info.workspace_bytes = product_.partials.workspace_bytes();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(product_.jobs(), [&](int /*part*/, Range jobs) {
      Cursor dy(target_, launch);
      Unfolder unfold(sweeps_[0], source_, launch, source_width_);
      const auto left = [&](int64_t group, Range terms, Range rows, Rows to) {
        dy.read({terms.begin, terms.size(), {group * target_width_ + rows.begin, group * target_width_ + rows.end}},
                to.data, to.stride);
      };
      const auto foresee = [&](bool is_left, const Block& block, Prefetcher& prefetcher) {
        is_left ? dy.foresee(block, prefetcher) : unfold.foresee(block, prefetcher);
      };
      product_.run(jobs, launch, left, std::ref(unfold), foresee);
    });
    product_.partials.finish(launch, team_);
  }

 private:
  SummedProduct product_;
};

}  // namespace

KernelPointer unfolding_kernel(const vl_task& task) {
  if (is_summed(task.ops[0])) return std::make_unique<UnfoldingGradient>(task);
  return std::make_unique<UnfoldingKernel>(task);
}

}  // namespace volute::cpu
