// Depthwise and narrow groups. A job copies a box of the source, with its padding, into cache. The filter is then a
// list of offsets, whatever its size, stride, dilation and number of dimensions.
#include <utility>

#include "products/sweep.hpp"
#include "products/terms.hpp"

namespace volute::cpu {
namespace {

// How a sweep is cut into jobs: boxes of positions, times chunks of the target's channels.
struct Cut {
  Point box;
  int64_t chunk;
};

Point staged_size(const Sweep& sweep, const Point& box) {
  Point size;
  for (int axis = 0; axis < 3; ++axis) size[axis] = (box[axis] - 1) * sweep.step[axis] + sweep.reach[axis];
  return size;
}

Point grid_of(const Sweep& sweep, const Point& box) {
  return {divide_up(sweep.count[0], box[0]), divide_up(sweep.count[1], box[1]), divide_up(sweep.count[2], box[2])};
}

// Copies cost by the pixel and by the row, so short rows and narrow chunks are dear.
double staging_cost(const Sweep& sweep, const Cut& cut) {
  const Point size = staged_size(sweep, cut.box);
  const auto rows = static_cast<double>(backend::volume(grid_of(sweep, cut.box)) * size[0] * size[1]);
  return rows * static_cast<double>(size[2] * (cut.chunk + 24) + 256) / static_cast<double>(cut.chunk);
}

// Halves whatever adds least to the copying, until a job fits the second cache and there are enough of them.
Cut cut_of(const Sweep& sweep, int64_t batch, int64_t channels, double source_ratio, int parts) {
  constexpr double most_floats = 80'000;
  Cut cut{sweep.count, even_piece(channels, tile_size, step_group)};
  while (true) {
    const auto pixels = static_cast<double>(backend::volume(staged_size(sweep, cut.box))) * source_ratio +
                        static_cast<double>(backend::volume(cut.box));
    const int64_t jobs = batch * backend::volume(grid_of(sweep, cut.box)) * divide_up(channels, cut.chunk);
    if (pixels * static_cast<double>(cut.chunk) <= most_floats && jobs * 8 >= round_up(jobs, parts) * 7) return cut;
    std::vector<Cut> smaller;
    for (int axis = 0; axis < 3; ++axis) {
      if (cut.box[axis] > 1) smaller.emplace_back(cut).box[axis] = divide_up(cut.box[axis], 2);
    }
    if (cut.chunk > step_group) smaller.push_back({cut.box, round_up(cut.chunk / 2, step_group)});
    if (smaller.empty()) return cut;
    cut = std::ranges::min(smaller, {}, [&](const Cut& each) { return staging_cost(sweep, each); });
  }
}

class LanesKernel : public ConvKernel {
 public:
  explicit LanesKernel(const vl_task& task)
      : ConvKernel(task),
        lanes_(products().lanes),
        terms_(terms_for(conv_.groups, source_width_, target_width_, lanes_)) {
    for (const Sweep& sweep : sweeps_) layouts_.push_back(layout_of(sweep));
    const int64_t floats = std::ssize(terms_) * filter_size_ * lanes_;
    if (kind_ == VL_CONV_WEIGHT_GRAD) {
      info.workspace_bytes = team_.size() * floats * sizeof(float);
    } else {
      set_packing("lanes", floats, lanes_);
    }
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    if (kind_ == VL_CONV_WEIGHT_GRAD) return run_gradient(launch);
    auto* packed = backend::address<float>(launch.packed);
    if (launch.pack != 0) pack(launch, packed);
    const Widened bias(bias_, launch);
    const Results results(target_, launch, team_);
    for (std::size_t i = 0; i < sweeps_.size(); ++i) {
      team_.split(layouts_[i].jobs, [&](int part, Range jobs) {
        Cursor sink(results, part);
        run_jobs(sweeps_[i], layouts_[i], jobs, launch, sink, packed, bias.data());
      });
      packed += terms_.size() * sweeps_[i].taps.size() * lanes_;
    }
    results.finish();
  }

 private:
  struct Chunk {
    Range terms;
    Range source;  // Channels.
    Range target;
  };

  struct Layout {
    Point box;
    Point grid;
    std::vector<Chunk> chunks;
    Point strides;  // Of the staged source.
    int64_t source_floats;
    int64_t target_stride;
    std::vector<std::int32_t> taps;
    int64_t jobs;
  };

  [[nodiscard]] Layout layout_of(const Sweep& sweep) const {
    const double ratio = static_cast<double>(source_width_) / static_cast<double>(target_width_);
    const Cut cut = cut_of(sweep, conv_.batch, target_.channels(), ratio, team_.size());
    Layout layout{};
    int64_t widest = 0;
    for (int64_t i = 0; i < std::ssize(terms_); ++i) {
      const Term& term = terms_[i];
      if (term.target / cut.chunk == std::ssize(layout.chunks)) {
        layout.chunks.push_back(
            {{i, i}, {term.source, 0}, piece(term.target / cut.chunk, cut.chunk, target_.channels())});
      }
      Chunk& chunk = layout.chunks.back();
      chunk.terms.end = i + 1;
      chunk.source.end = std::max(chunk.source.end, std::min(term.source + lanes_, source_.channels()));
      widest = std::max(widest, chunk.source.size());
    }
    // Unpadded rows can be written in place, and are as good unless their stride is a large power of two.
    const auto stride_for = [](int64_t floats) {
      return round_up(floats, 16) % 64 == 0 ? spread(floats) : round_up(floats, 16);
    };
    const Point size = staged_size(sweep, cut.box);
    layout.box = cut.box;
    layout.grid = grid_of(sweep, cut.box);
    layout.strides = {0, size[2] * stride_for(widest), stride_for(widest)};
    layout.strides[0] = size[1] * layout.strides[1];
    layout.source_floats = size[0] * layout.strides[0];
    layout.target_stride = stride_for(cut.chunk);
    for (const Tap& tap : sweep.taps) {
      int64_t offset = 0;
      for (int axis = 0; axis < 3; ++axis) offset += (tap.offset[axis] - sweep.low[axis]) * layout.strides[axis];
      layout.taps.push_back(static_cast<std::int32_t>(offset));
    }
    layout.jobs = conv_.batch * backend::volume(layout.grid) * std::ssize(layout.chunks);
    return layout;
  }

  // Calls visit(place in packed, place in the weight) for each weight of some terms, in a sweep's part of packed.
  template <class Visit>
  void for_each_weight(const Sweep& sweep, Range terms, const Visit& visit) const {
    const int64_t tap_stride = filter(nullptr, 0, 1).offset;
    const int64_t taps = std::ssize(sweep.taps);
    for (int64_t i = terms.begin; i < terms.end; ++i) {
      for (int64_t lane = 0; lane < lanes_; ++lane) {
        if (terms_[i].target_lane[lane] < 0) continue;
        const int64_t target = terms_[i].target + terms_[i].target_lane[lane];
        const int64_t group = target / target_width_;
        const View view = filter(nullptr, group, 0);
        const int64_t first = view.offset + (terms_[i].source + lane - group * source_width_) * view.row +
                              (target - group * target_width_) * view.column;
        for (int64_t t = 0; t < taps; ++t)
          visit((i * taps + t) * lanes_ + lane, first + sweep.taps[t].index * tap_stride);
      }
    }
  }

  // Lanes that no channel uses are left as they are: the shuffle drops them.
  void pack(const vl_launch& launch, float* packed) const {
    const Widened weights(weight_, launch);
    team_.split(std::ssize(terms_), [&](int /*part*/, Range terms) {
      float* to = packed;
      for (const Sweep& sweep : sweeps_) {
        for_each_weight(sweep, terms,
                        [to, from = weights.data()](int64_t place, int64_t cell) { to[place] = from[cell]; });
        to += terms_.size() * sweep.taps.size() * lanes_;
      }
    });
  }

  void run_gradient(const vl_launch& launch) const {
    const int64_t floats = std::ssize(terms_) * filter_size_ * lanes_;
    auto* totals = backend::address<float>(launch.workspace);
    const int64_t parts = std::min<int64_t>(team_.size(), layouts_[0].jobs);
    team_.split(parts, [&](int /*part*/, Range own) {
      std::fill_n(totals + own.begin * floats, floats, 0.F);
      Cursor dy(target_, launch);
      run_jobs(sweeps_[0], layouts_[0], share(own.begin, parts, layouts_[0].jobs), launch, dy,
               totals + own.begin * floats, nullptr);
    });
    const int64_t count = backend::element_count(weight_);
    const Floats gradient(count);
    team_.split(std::ssize(terms_), [&](int /*part*/, Range terms) {
      const int64_t each = filter_size_ * lanes_;
      for (int64_t part = 1; part < parts; ++part) {
        for (int64_t i = terms.begin * each; i < terms.end * each; ++i) totals[i] += totals[part * floats + i];
      }
      for_each_weight(sweeps_[0], terms,
                      [totals, to = gradient.data()](int64_t place, int64_t cell) { to[cell] = totals[place]; });
    });
    mover_for(weight_.dtype)
        .store(gradient.data(), 0, {1, count}, {backend::address(launch.bindings[weight_.slot]), 0, 0, 1});
  }

  static void list_pixels(const Sweep& sweep, const Layout& layout, const Point& box, std::int32_t* pixels) {
    int64_t count = 0;
    for_each_run(
        box, {0, backend::volume(box)}, [&](int64_t /*sample*/, const Point& at, int64_t length, int64_t /*done*/) {
          const int64_t row = at[0] * sweep.step[0] * layout.strides[0] + at[1] * sweep.step[1] * layout.strides[1];
          for (int64_t w = 0; w < length; ++w)
            pixels[count++] = static_cast<std::int32_t>(row + w * sweep.step[2] * layout.strides[2]);
        });
    std::fill_n(pixels + count, pixel_group, 0);
  }

  void run_jobs(const Sweep& sweep, const Layout& layout, Range jobs, const vl_launch& launch, Cursor& target,
                float* weights, const float* bias) const {
    const bool gradient = kind_ == VL_CONV_WEIGHT_GRAD;
    const int64_t room = backend::volume(layout.box) + pixel_group;
    const Floats x(layout.source_floats);
    const Floats y(room * layout.target_stride);
    const Scratch pixels(room * int64_t{sizeof(std::int32_t)});
    const Products& kernels = products();
    Cursor source(source_, launch);
    Point listed{};
    for (int64_t job = jobs.begin; job < jobs.end; ++job) {
      const Chunk& chunk = layout.chunks[job % std::ssize(layout.chunks)];
      int64_t sample = job / std::ssize(layout.chunks);
      Point start;
      Point box;
      Point corner;
      for (int axis = 2; axis >= 0; sample /= layout.grid[axis--]) {
        const Range range = piece(sample % layout.grid[axis], layout.box[axis], sweep.count[axis]);
        start[axis] = range.begin;
        box[axis] = range.size();
        corner[axis] = range.begin * sweep.step[axis] + sweep.low[axis];
      }
      if (std::exchange(listed, box) != box) list_pixels(sweep, layout, box, pixels.as<std::int32_t>());
      const auto exchange_target = [&] {
        // Whole rows follow each other in memory.
        const bool joined = box[2] == sweep.target[2] && sweep.spacing[1] == 1 && sweep.spacing[2] == 1;
        const Point rows = joined ? Point{box[0], 1, box[1] * box[2]} : box;
        for_each_run(rows, {0, backend::volume(box)},
                     [&](int64_t /*sample*/, const Point& at, int64_t length, int64_t done) {
                       const Block block{sweep.target_pixel(sample, {start[0] + at[0], start[1] + at[1], start[2]}),
                                         length, chunk.target, sweep.spacing[2]};
                       float* staged = y.data() + done * layout.target_stride;
                       gradient ? target.read(block, staged, layout.target_stride)
                                : target.write(block, staged, layout.target_stride);
                     });
      };

      sweep.stage(source, sample, corner, staged_size(sweep, box), chunk.source, x.data(), layout.strides);
      if (gradient) exchange_target();
      for (int64_t i = chunk.terms.begin; i < chunk.terms.end; ++i) {
        const Term& term = terms_[i];
        const Term::Lanes& shuffle = gradient ? term.target_lane : term.source_lane;
        (gradient ? kernels.correlate : kernels.filter)(
            {x.data() + term.source - chunk.source.begin, pixels.as<std::int32_t>(), backend::volume(box),
             layout.taps.data(), std::ssize(layout.taps), weights + i * std::ssize(layout.taps) * lanes_,
             y.data() + term.target - chunk.target.begin, layout.target_stride,
             term.shuffles ? shuffle.data() : nullptr, bias != nullptr ? bias + term.target : nullptr,
             i > 0 && terms_[i - 1].target == term.target});
      }
      if (!gradient) exchange_target();
    }
  }

  int64_t lanes_;
  std::vector<Term> terms_;
  std::vector<Layout> layouts_;  // By sweep.
};

}  // namespace

bool suits_lanes(const vl_conv& conv) {
  const int64_t narrower = std::min(conv.in_channels, conv.out_channels) / conv.groups;
  const int64_t wider = std::max(conv.in_channels, conv.out_channels) / conv.groups;
  // One window, with the gaps that dilation leaves in it, must be small enough to copy.
  double window = 1;
  for (int axis = 0; axis < 3; ++axis)
    window *= static_cast<double>((conv.window.kernel[axis] - 1) * conv.window.dilation[axis] + 1);
  return conv.groups > 1 && narrower <= 16 && wider <= 64 && window * static_cast<double>(wider) <= 16384;
}

KernelPointer lanes_kernel(const vl_task& task) { return std::make_unique<LanesKernel>(task); }

}  // namespace volute::cpu
