#include "products/sweep.hpp"

#include <cstring>

namespace volute::cpu {
namespace {

// One axis of a sweep. Each tap is an offset and a place in the filter.
struct Line {
  int64_t count;
  int64_t first;
  std::vector<std::array<int64_t, 2>> taps;
};

std::vector<Line> lines_of(const vl_window& window, int axis, bool backward) {
  const int64_t stride = window.stride[axis];
  std::vector<Line> lines;
  for (int64_t phase = 0; phase < (backward ? std::min(stride, window.input[axis]) : 1); ++phase) {
    Line& line = lines.emplace_back(
        Line{backward ? divide_up(window.input[axis] - phase, stride) : window.output[axis], phase, {}});
    for (int64_t k = 0; k < window.kernel[axis]; ++k) {
      const int64_t offset = k * window.dilation[axis] - window.before[axis];
      if (!backward) {
        line.taps.push_back({offset, k});
      } else if ((phase - offset) % stride == 0) {
        line.taps.push_back({(phase - offset) / stride, k});
      }
    }
    std::ranges::sort(line.taps);
  }
  return lines;
}

Sweep sweep_of(const vl_window& window, const std::array<const Line*, 3>& lines, bool backward) {
  Sweep sweep{};
  for (int axis = 0; axis < 3; ++axis) {
    const Line& line = *lines[axis];
    sweep.source[axis] = backward ? window.output[axis] : window.input[axis];
    sweep.target[axis] = backward ? window.input[axis] : window.output[axis];
    sweep.count[axis] = line.count;
    sweep.step[axis] = backward ? 1 : window.stride[axis];
    sweep.first[axis] = line.first;
    sweep.spacing[axis] = backward ? window.stride[axis] : 1;
    sweep.low[axis] = line.taps.empty() ? 0 : line.taps.front()[0];
    sweep.reach[axis] = line.taps.empty() ? 1 : line.taps.back()[0] - sweep.low[axis] + 1;
  }
  for (const auto& [d, kd] : lines[0]->taps) {
    for (const auto& [h, kh] : lines[1]->taps) {
      for (const auto& [w, kw] : lines[2]->taps)
        sweep.taps.push_back({{d, h, w}, (kd * window.kernel[1] + kh) * window.kernel[2] + kw});
    }
  }
  return sweep;
}

std::vector<Sweep> sweeps_of(const vl_window& window, bool backward) {
  const std::array lines{lines_of(window, 0, backward), lines_of(window, 1, backward), lines_of(window, 2, backward)};
  std::vector<Sweep> sweeps;
  for (const Line& d : lines[0]) {
    for (const Line& h : lines[1]) {
      for (const Line& w : lines[2]) sweeps.push_back(sweep_of(window, {&d, &h, &w}, backward));
    }
  }
  return sweeps;
}

}  // namespace

void Sweep::stage(Cursor& cursor, int64_t sample, const Point& corner, const Point& size, Range channels, float* to,
                  const Point& strides, int64_t gap) const {
  const auto steps = [&](int64_t distance) { return gap == 1 ? distance : divide_up(distance, gap); };
  const int64_t left = std::clamp<int64_t>(steps(-corner[2]), 0, size[2]);
  const int64_t right = std::clamp(steps(source[2] - corner[2]), left, size[2]);
  const auto clear = [&](float* row, int64_t begin, int64_t end) {
    if (strides[2] < channels.size() + 32) {
      if (begin < end)
        std::memset(row + begin * strides[2], 0, ((end - begin - 1) * strides[2] + channels.size()) * sizeof(float));
    } else {
      for (int64_t w = begin; w < end; ++w) std::fill_n(row + w * strides[2], channels.size(), 0.F);
    }
  };
  for (int64_t d = corner[0]; d < corner[0] + size[0]; ++d) {
    float* row = to + (d - corner[0]) * strides[0];
    for (int64_t h = corner[1]; h < corner[1] + size[1] * gap; h += gap, row += strides[1]) {
      if (d < 0 || d >= source[0] || h < 0 || h >= source[1] || left == right) {
        clear(row, 0, size[2]);
        continue;
      }
      clear(row, 0, left);
      cursor.read({source_pixel(sample, {d, h, corner[2] + left * gap}), right - left, channels, gap},
                  row + left * strides[2], strides[2]);
      clear(row, right, size[2]);
    }
  }
}

void Sweep::foresee(const Cursor& cursor, int64_t sample, const Point& corner, const Point& size, Range channels,
                    Prefetcher& prefetcher) const {
  std::array<Range, 3> inside;
  for (int axis = 0; axis < 3; ++axis)
    inside[axis] = {std::max<int64_t>(corner[axis], 0), std::min(corner[axis] + size[axis], source[axis])};
  const int64_t rows = inside[2].size() == source[2] ? inside[1].size() : 1;
  for (int64_t d = inside[0].begin; d < inside[0].end; ++d) {
    for (int64_t h = inside[1].begin; h < inside[1].end; h += rows) {
      cursor.foresee({source_pixel(sample, {d, h, inside[2].begin}), rows * inside[2].size(), channels}, prefetcher);
    }
  }
}

ConvKernel::ConvKernel(const vl_task& task)
    : kind_(task.ops[0].kind),
      conv_(task.ops[0].conv),
      sweeps_(sweeps_of(conv_.window, kind_ == VL_CONV_DATA_GRAD)),
      source_(link_of(task, kind_ == VL_CONV_WEIGHT_GRAD ? 1 : 0)),
      target_(kind_ == VL_CONV_WEIGHT_GRAD ? link_of(task, 0) : result_link_of(task)),
      weight_(kind_ == VL_CONV_WEIGHT_GRAD ? task.ops[0].outputs[0] : task.ops[0].inputs[1]),
      bias_(bias_of(task.ops[0])),
      source_width_(source_.channels() / conv_.groups),
      target_width_(target_.channels() / conv_.groups),
      filter_size_(backend::volume(conv_.window.kernel)),
      team_(task,
            source_.cycles() + target_.cycles() +
                Sizes{conv_.groups, conv_.batch * backend::volume(conv_.window.output), target_width_,
                      source_width_ * filter_size_}
                    .cycles(),
            kind_ == VL_CONV_WEIGHT_GRAD ? merging_cycles(weight_) : target_.merging_cycles()) {}

View ConvKernel::filter(void* base, int64_t group, int64_t tap) const {
  const int64_t inputs = conv_.in_channels / conv_.groups;
  const int64_t each = filter_size_ * inputs;
  const bool backward = kind_ == VL_CONV_DATA_GRAD;
  return {base, group * (conv_.out_channels / conv_.groups) * each + tap * inputs, backward ? each : 1,
          backward ? 1 : each};
}

void ConvKernel::set_packing(std::string_view form, int64_t floats, int64_t width) {
  std::vector<int64_t> order;
  for (const Sweep& sweep : sweeps_) {
    for (const Tap& tap : sweep.taps) order.push_back(tap.index);
    order.push_back(-1);
  }
  info.packed_bytes = std::max<int64_t>(floats, 1) * sizeof(float);
  info.packing = packing_of(form, order, {kind_, conv_.groups, source_width_, target_width_, width});
}

}  // namespace volute::cpu
