// Depthwise and narrow groups. A job copies a box of the source, with its padding, into cache. The filter is then a
// list of offsets, whatever its size, stride, dilation and number of dimensions. A job does every phase of a stride, so
// that it writes whole rows.
#include <map>
#include <utility>

#include "products/boxes.hpp"
#include "products/terms.hpp"
#include "simd/lanes.hpp"

namespace volute::cpu {
namespace {

int64_t offset_of(const Point& at, const Point& steps, const Point& strides) {
  return at[0] * steps[0] * strides[0] + at[1] * steps[1] * strides[1] + at[2] * steps[2] * strides[2];
}

class LanesKernel : public ConvKernel {
 public:
  LanesKernel(const vl_task& task, double box_floats)
      : ConvKernel(task),
        lanes_(products().lanes),
        terms_(terms_for(conv_.groups, source_width_, target_width_, lanes_)),
        whole_(union_of(sweeps_)),
        cut_(cut_of(whole_, conv_.batch, target_.channels(),
                    static_cast<double>(source_width_) / static_cast<double>(target_width_), team_.size(), box_floats)),
        grid_(grid_of(whole_, cut_.box)) {
    lay_out();
    for (Sweep& sweep : sweeps_) runs_.push_back(sort_into_runs(sweep));
    const int64_t floats = std::ssize(terms_) * filter_size_ * lanes_;
    if (kind_ == VL_CONV_WEIGHT_GRAD) {
      info.workspace_bytes = team_.parts() * floats * sizeof(float);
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
    team_.split(jobs_, [&](int part, Range jobs) {
      Cursor sink(results, part);
      run_jobs(jobs, launch, sink, packed, bias.data());
    });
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

  struct Job {
    const Chunk& chunk;
    int64_t sample;
    Point start;
    Point size;    // In the target.
    Point padded;  // In positions, with whole strips.
    Point corner;  // In the source.
  };

  void lay_out() {
    int64_t widest = 0;
    for (int64_t i = 0; i < std::ssize(terms_); ++i) {
      const Term& term = terms_[i];
      if (term.target / cut_.chunk == std::ssize(chunks_)) {
        chunks_.push_back({{i, i}, {term.source, 0}, piece(term.target / cut_.chunk, cut_.chunk, target_.channels())});
      }
      Chunk& chunk = chunks_.back();
      chunk.terms.end = i + 1;
      chunk.source.end = std::max(chunk.source.end, std::min(term.source + lanes_, source_.channels()));
      widest = std::max(widest, chunk.source.size());
    }
    jobs_ = conv_.batch * backend::volume(grid_) * std::ssize(chunks_);

    // Unpadded rows can be written in place, and are as good unless their stride is a large power of two.
    const auto padded = [](int64_t floats) {
      return round_up(floats, 16) % 64 == 0 ? spread(floats) : round_up(floats, 16);
    };
    const auto strides = [](const Point& size, int64_t pixel) {
      return Point{size[1] * size[2] * pixel, size[2] * pixel, pixel};
    };
    x_strides_ = strides(staged_size(whole_, cut_.box), padded(widest));

    in_place_ = target_.is_plain() && target_.channels() % lanes_ == 0 && whole_.count[2] % cut_.strip == 0 &&
                filled_size(whole_, whole_.count) == whole_.target &&
                backend::volume(whole_.target) * target_.channels() < INT32_MAX;
    y_strides_ = in_place_ ? strides(whole_.target, target_.channels())
                           : strides(filled_size(whole_, cut_.box), padded(cut_.chunk));
  }

  // Reorders the sweep's taps to match.
  std::vector<Runs> sort_into_runs(Sweep& sweep) const {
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
          all.emplace_back(Runs{lane_kernel_for(kind_ == VL_CONV_WEIGHT_GRAD, cut_.strip, length, sweep.step[2]),
                                std::ssize(sweep.taps),
                                {}});
      for (std::size_t i = 0; i < taps.size(); i += length) {
        int64_t offset = 0;
        for (int axis = 0; axis < 3; ++axis) offset += (taps[i].offset[axis] - whole_.low[axis]) * x_strides_[axis];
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
    const int64_t parts = std::min<int64_t>(team_.parts(), jobs_);
    team_.split(parts, [&](int /*part*/, Range own) {
      Cursor dy(target_, launch);
      for (int64_t part = own.begin; part < own.end; ++part) {
        std::fill_n(totals + part * floats, floats, 0.F);
        run_jobs(share(part, parts, jobs_), launch, dy, totals + part * floats, nullptr);
      }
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

  [[nodiscard]] Job job_of(int64_t number) const {
    Job job{chunks_[number % std::ssize(chunks_)], number / std::ssize(chunks_), {}, {}, {}, {}};
    for (int axis = 2; axis >= 0; job.sample /= grid_[axis--]) {
      const Range range = piece(job.sample % grid_[axis], cut_.box[axis], whole_.count[axis]);
      const int64_t spacing = whole_.spacing[axis];
      job.start[axis] = range.begin;
      job.size[axis] = std::min(range.size() * spacing, whole_.target[axis] - range.begin * spacing);
      job.padded[axis] = axis == 2 ? round_up(range.size(), cut_.strip) : range.size();
      job.corner[axis] = range.begin * whole_.step[axis] + whole_.low[axis];
    }
    return job;
  }

  void list_strips(const Point& box, Strip* strips) const {
    for_each_run(box, {0, backend::volume(box)}, [&](int64_t /*sample*/, Point at, int64_t length, int64_t /*done*/) {
      for (; at[2] < length; at[2] += cut_.strip) {
        *strips++ = {static_cast<std::int32_t>(offset_of(at, whole_.step, x_strides_)),
                     static_cast<std::int32_t>(offset_of(at, whole_.spacing, y_strides_))};
      }
    });
  }

  // Calls visit(block, place) for the job's part of the target, and where each block starts in y.
  template <class Visit>
  void for_each_target(const Job& job, const Visit& visit) const {
    const bool joined = job.size[2] == whole_.target[2] && y_strides_[1] == job.size[2] * y_strides_[2];
    const int64_t corner = whole_.target_pixel(job.sample, job.start);
    for (int64_t d = 0; d < job.size[0]; ++d) {
      for (int64_t h = 0; h < (joined ? 1 : job.size[1]); ++h) {
        visit(Block{corner + (d * whole_.target[1] + h) * whole_.target[2], job.size[2] * (joined ? job.size[1] : 1),
                    job.chunk.target},
              d * y_strides_[0] + h * y_strides_[1]);
      }
    }
  }

  void run_jobs(Range jobs, const vl_launch& launch, Cursor& target, float* weights, const float* bias) const {
    const bool gradient = kind_ == VL_CONV_WEIGHT_GRAD;
    const int64_t stride = y_strides_[2];
    const Floats x(staged_size(whole_, cut_.box)[0] * x_strides_[0]);
    const Floats staged(in_place_ ? 0 : filled_size(whole_, cut_.box)[0] * y_strides_[0]);
    const Scratch strips(backend::volume(cut_.box) * int64_t{sizeof(Strip)});
    Cursor source(source_, launch);
    Point listed{};
    for (int64_t number = jobs.begin; number < jobs.end; ++number) {
      const Job job = job_of(number);
      if (std::exchange(listed, job.padded) != job.padded) list_strips(job.padded, strips.as<Strip>());
      whole_.stage(source, job.sample, job.corner, staged_size(whole_, job.padded), job.chunk.source, x.data(),
                   x_strides_);
      float* y = staged.data();
      if (in_place_) {
        y = target_.plain(launch) + whole_.target_pixel(job.sample, job.start) * stride + job.chunk.target.begin;
      } else if (gradient) {
        for_each_target(job, [&](const Block& block, int64_t place) {
          target.read(block, y + place, stride);
          std::fill_n(y + place + block.count * stride, (job.padded[2] - job.size[2]) * stride, 0.F);
        });
      }

      Prefetcher prefetcher;
      const Job next = job_of(std::min(number + 1, jobs.end - 1));
      whole_.foresee(source, next.sample, next.corner, staged_size(whole_, next.padded), next.chunk.source, prefetcher);
      for_each_target(gradient || in_place_ ? next : job,
                      [&](const Block& block, int64_t /*place*/) { target.foresee(block, prefetcher); });
      convolve(job.chunk, {.x = x.data(),
                           .x_stride = x_strides_[2],
                           .step = whole_.step[2],
                           .strips = strips.as<Strip>(),
                           .strip_count = backend::volume(job.padded) / cut_.strip,
                           .weights = weights,
                           .y = y,
                           .y_stride = stride * whole_.spacing[2],
                           .bias = bias,
                           .prefetcher = &prefetcher});
      if (gradient || in_place_) continue;
      for_each_target(job, [&](const Block& block, int64_t place) { target.write(block, y + place, stride); });
    }
  }

  // `all` describes the box, with the first of all weights and biases.
  void convolve(const Chunk& chunk, const LaneFilter& all) const {
    all.prefetcher->spread_over(all.strip_count * chunk.terms.size() * std::ssize(sweeps_) * std::ssize(runs_[0]));
    for (int64_t i = chunk.terms.begin; i < chunk.terms.end; ++i) {
      const Term& term = terms_[i];
      LaneFilter filter = all;
      filter.x += term.source - chunk.source.begin;
      if (term.shuffles) filter.shuffle = (kind_ == VL_CONV_WEIGHT_GRAD ? term.target_lane : term.source_lane).data();
      if (all.bias != nullptr) filter.bias += term.target;
      float* weights = all.weights;
      for (std::size_t phase = 0; phase < sweeps_.size(); ++phase) {
        const int64_t taps = std::ssize(sweeps_[phase].taps);
        filter.y = all.y + offset_of(sweeps_[phase].first, {1, 1, 1}, y_strides_) + term.target - chunk.target.begin;
        for (const Runs& runs : runs_[phase]) {
          filter.runs = runs.offsets;
          filter.weights = weights + (i * taps + runs.first_tap) * lanes_;
          filter.adds = runs.first_tap > 0 || (i > 0 && terms_[i - 1].target == term.target);
          runs.kernel(filter);
        }
        weights += std::ssize(terms_) * taps * lanes_;
      }
    }
  }

  int64_t lanes_;
  std::vector<Term> terms_;
  Sweep whole_;
  Cut cut_;
  Point grid_;
  std::vector<Chunk> chunks_;
  int64_t jobs_ = 0;
  bool in_place_ = false;  // Whether y is the target itself, rather than a copy of a box.
  Point x_strides_{};
  Point y_strides_{};
  std::vector<std::vector<Runs>> runs_;  // By sweep.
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

KernelPointer lanes_kernel(const vl_task& task) { return std::make_unique<LanesKernel>(task, 80'000); }
KernelPointer small_lanes_kernel(const vl_task& task) { return std::make_unique<LanesKernel>(task, 10'000); }

}  // namespace volute::cpu
