// Depthwise and narrow groups. A job copies a box of the source, with its padding, into cache. The filter is then a
// list of offsets, whatever its size, stride, dilation and number of dimensions.
#include <map>
#include <utility>

#include "products/boxes.hpp"
#include "products/terms.hpp"
#include "simd/lanes.hpp"

namespace volute::cpu {
namespace {

class LanesKernel : public ConvKernel {
 public:
  explicit LanesKernel(const vl_task& task)
      : ConvKernel(task),
        lanes_(products().lanes),
        terms_(terms_for(conv_.groups, source_width_, target_width_, lanes_)) {
    for (Sweep& sweep : sweeps_) layouts_.push_back(layout_of(sweep));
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

  // The runs of taps that have one length.
  struct Runs {
    LaneKernel kernel;
    int64_t first_tap;
    std::vector<std::int32_t> offsets;
  };

  struct Layout {
    Point box;
    int64_t strip;
    Point grid;
    std::vector<Chunk> chunks;
    Point strides;  // Of the staged source.
    int64_t source_floats;
    int64_t target_stride;
    std::vector<Runs> runs;
    int64_t jobs;
  };

  struct Job {
    const Chunk& chunk;
    int64_t sample;
    Point start;
    Point size;    // Of the positions that exist.
    Point padded;  // With whole strips.
    Point corner;  // In the source.
  };

  [[nodiscard]] Layout layout_of(Sweep& sweep) const {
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
    layout.strip = cut.strip;
    layout.grid = grid_of(sweep, cut.box);
    layout.strides = {0, size[2] * stride_for(widest), stride_for(widest)};
    layout.strides[0] = size[1] * layout.strides[1];
    layout.source_floats = size[0] * layout.strides[0];
    layout.target_stride = stride_for(cut.chunk);
    layout.runs = sort_into_runs(sweep, layout);
    layout.jobs = conv_.batch * backend::volume(layout.grid) * std::ssize(layout.chunks);
    return layout;
  }

  // Reorders the sweep's taps to match.
  std::vector<Runs> sort_into_runs(Sweep& sweep, const Layout& layout) const {
    std::map<int64_t, std::vector<Tap>> by_length;
    for (auto tap = sweep.taps.begin(); tap != sweep.taps.end();) {
      const Point& first = tap->offset;
      int64_t neighbours = 1;
      while (tap + neighbours != sweep.taps.end() &&
             tap[neighbours].offset == Point{first[0], first[1], first[2] + neighbours})
        ++neighbours;
      const int64_t length = run_length(neighbours, sweep.step[2]);
      by_length[length].insert(by_length[length].end(), tap, tap + length);
      tap += length;
    }
    if (sweep.taps.empty()) by_length[1];  // The target still needs its zeros.
    sweep.taps.clear();
    std::vector<Runs> all;
    for (const auto& [length, taps] : by_length) {
      Runs& runs =
          all.emplace_back(Runs{lane_kernel_for(kind_ == VL_CONV_WEIGHT_GRAD, layout.strip, length, sweep.step[2]),
                                std::ssize(sweep.taps),
                                {}});
      for (std::size_t i = 0; i < taps.size(); i += length) {
        int64_t offset = 0;
        for (int axis = 0; axis < 3; ++axis) offset += (taps[i].offset[axis] - sweep.low[axis]) * layout.strides[axis];
        runs.offsets.push_back(static_cast<std::int32_t>(offset));
      }
      sweep.taps.insert(sweep.taps.end(), taps.begin(), taps.end());
    }
    return all;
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

  static Job job_of(const Sweep& sweep, const Layout& layout, int64_t number) {
    Job job{layout.chunks[number % std::ssize(layout.chunks)], number / std::ssize(layout.chunks), {}, {}, {}, {}};
    for (int axis = 2; axis >= 0; job.sample /= layout.grid[axis--]) {
      const Range range = piece(job.sample % layout.grid[axis], layout.box[axis], sweep.count[axis]);
      job.start[axis] = range.begin;
      job.size[axis] = range.size();
      job.padded[axis] = axis == 2 ? round_up(range.size(), layout.strip) : range.size();
      job.corner[axis] = range.begin * sweep.step[axis] + sweep.low[axis];
    }
    return job;
  }

  static void list_strips(const Sweep& sweep, const Layout& layout, const Point& box, std::int32_t* strips) {
    for_each_run(
        box, {0, backend::volume(box)}, [&](int64_t /*sample*/, const Point& at, int64_t length, int64_t /*done*/) {
          const int64_t row = at[0] * sweep.step[0] * layout.strides[0] + at[1] * sweep.step[1] * layout.strides[1];
          for (int64_t w = 0; w < length; w += layout.strip)
            *strips++ = static_cast<std::int32_t>(row + w * sweep.step[2] * layout.strides[2]);
        });
  }

  // Calls visit(block, place) for the job's part of the target, and where each block starts among the strips.
  template <class Visit>
  static void for_each_target(const Sweep& sweep, const Job& job, const Visit& visit) {
    const bool joined =
        job.padded[2] == sweep.target[2] && job.size == job.padded && sweep.spacing[1] * sweep.spacing[2] == 1;
    for (int64_t d = 0; d < job.size[0]; ++d) {
      for (int64_t h = 0; h < (joined ? 1 : job.size[1]); ++h) {
        const int64_t pixel = sweep.target_pixel(job.sample, {job.start[0] + d, job.start[1] + h, job.start[2]});
        visit(Block{pixel, job.size[2] * (joined ? job.size[1] : 1), job.chunk.target, sweep.spacing[2]},
              (d * job.size[1] + h) * job.padded[2]);
      }
    }
  }

  void run_jobs(const Sweep& sweep, const Layout& layout, Range jobs, const vl_launch& launch, Cursor& target,
                float* weights, const float* bias) const {
    const bool gradient = kind_ == VL_CONV_WEIGHT_GRAD;
    const int64_t stride = layout.target_stride;
    const Floats x(layout.source_floats);
    const Floats y(backend::volume(layout.box) * stride);
    const Scratch strips(backend::volume(layout.box) * int64_t{sizeof(std::int32_t)});
    Cursor source(source_, launch);
    Point listed{};
    for (int64_t number = jobs.begin; number < jobs.end; ++number) {
      const Job job = job_of(sweep, layout, number);
      const Chunk& chunk = job.chunk;
      if (std::exchange(listed, job.padded) != job.padded)
        list_strips(sweep, layout, job.padded, strips.as<std::int32_t>());
      sweep.stage(source, job.sample, job.corner, staged_size(sweep, job.padded), chunk.source, x.data(),
                  layout.strides);
      if (gradient) {
        for_each_target(sweep, job, [&](const Block& block, int64_t place) {
          target.read(block, y.data() + place * stride, stride);
          std::fill_n(y.data() + (place + block.count) * stride, (job.padded[2] - job.size[2]) * stride, 0.F);
        });
      }

      Prefetcher prefetcher;
      const Job next = job_of(sweep, layout, std::min(number + 1, jobs.end - 1));
      sweep.foresee(source, next.sample, next.corner, staged_size(sweep, next.padded), next.chunk.source, prefetcher);
      for_each_target(sweep, gradient ? next : job,
                      [&](const Block& block, int64_t /*place*/) { target.foresee(block, prefetcher); });
      const int64_t strip_count = backend::volume(job.padded) / layout.strip;
      prefetcher.spread_over(strip_count * chunk.terms.size() * std::ssize(layout.runs));

      for (int64_t i = chunk.terms.begin; i < chunk.terms.end; ++i) {
        const Term& term = terms_[i];
        const Term::Lanes& shuffle = gradient ? term.target_lane : term.source_lane;
        for (const Runs& runs : layout.runs) {
          runs.kernel({x.data() + term.source - chunk.source.begin, layout.strides[2], sweep.step[2],
                       strips.as<std::int32_t>(), strip_count, runs.offsets.data(), std::ssize(runs.offsets),
                       weights + (i * std::ssize(sweep.taps) + runs.first_tap) * lanes_,
                       y.data() + term.target - chunk.target.begin, stride, term.shuffles ? shuffle.data() : nullptr,
                       bias != nullptr ? bias + term.target : nullptr,
                       runs.first_tap > 0 || (i > 0 && terms_[i - 1].target == term.target), &prefetcher});
        }
      }
      if (gradient) continue;
      for_each_target(sweep, job, [&](const Block& block, int64_t place) {
        target.write(block, y.data() + place * stride, stride);
      });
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
