// Pooling, its gradient and resampling all gather: each place along each axis of the result lists the cells it reads.
#include "kernels.hpp"
#include "products/sweep.hpp"
#include "simd/windows.hpp"

namespace volute::cpu {
namespace {

struct Axis {
  std::vector<Cell> cells;
  std::vector<int64_t> bounds{0};

  void end_place() { bounds.push_back(std::ssize(cells)); }
  [[nodiscard]] std::span<const Cell> at(int64_t place) const {
    return {cells.data() + bounds[place], cells.data() + bounds[place + 1]};
  }
};

using Axes = std::array<Axis, 3>;

class GatheringKernel : public backend::Kernel {
 protected:
  GatheringKernel(const vl_task& task, const int64_t* read, const int64_t* made, const vl_tensor* taps)
      : size_{made[0], made[1], made[2]},
        channels_(task.ops[0].outputs[0].shape[task.ops[0].outputs[0].rank - 1]),
        steps_{read[1] * read[2] * channels_, read[2] * channels_, channels_},
        sample_step_(read[0] * steps_[0]),
        pixels_(backend::element_count(task.ops[0].outputs[0]) / channels_),
        from_(task.ops[0].inputs[0].slot),
        to_(task.ops[0].outputs[0].slot),
        taps_(taps != nullptr ? taps->slot : VL_NO_SLOT),
        team_(task, std::max(0.4, 6 / static_cast<double>(channels_)) *
                        static_cast<double>(backend::element_count(task.ops[0].inputs[0]) + pixels_ * channels_)),
        pool_(pool_for(task.ops[0], taps != nullptr ? taps->dtype : VL_U8)) {}

  void gather(const Axes& axes, const vl_launch& launch) const {
    team_.split(pixels_, [&](int /*part*/, Range pixels) {
      std::vector<Cell> rows;
      for_each_run(size_, pixels, [&](int64_t sample, const Point& at, int64_t length, int64_t done) {
        rows.clear();
        for (const Cell& d : axes[0].at(at[0])) {
          for (const Cell& h : axes[1].at(at[1])) rows.push_back(d.then(h).then({sample * sample_step_, 0, 1}));
        }
        pool_({backend::address(launch.bindings[from_]), rows, axes[2].cells.data(),
               std::span(axes[2].bounds).subspan(at[2], length + 1), backend::address(launch.bindings[to_]),
               (pixels.begin + done) * channels_, channels_,
               taps_ == VL_NO_SLOT ? nullptr : backend::address(launch.bindings[taps_])});
      });
    });
  }

  Point size_;  // Of the result.
  int64_t channels_;
  Point steps_;  // Of the tensor that is read.

 private:
  int64_t sample_step_;
  int64_t pixels_;
  int from_;
  int to_;
  int taps_;
  Team team_;
  Pool pool_;
};

class PoolKernel : public GatheringKernel {
 public:
  PoolKernel(const vl_task& task, const vl_op& op, const vl_window& window, bool forward)
      : GatheringKernel(task, forward ? window.input : window.output, forward ? window.output : window.input,
                        op.output_count > 1  ? &op.outputs[1]
                        : op.input_count > 1 ? &op.inputs[1]
                                             : nullptr) {
    int64_t places = 1;
    for (int axis = 2; axis >= 0; places *= window.kernel[axis--]) list_cells(op.pool, axis, forward, places);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override { gather(axes_, launch); }

 private:
  void list_cells(const vl_pool& pool, int axis, bool forward, int64_t place_stride) {
    const vl_window& window = pool.window;
    std::vector<std::vector<Cell>> by_place(size_[axis]);
    for (int64_t out = 0; out < window.output[axis]; ++out) {
      const auto input_at = [&](int64_t k) {
        return out * window.stride[axis] + k * window.dilation[axis] - window.before[axis];
      };
      const auto is_inside = [&](int64_t in) { return in >= 0 && in < window.input[axis]; };
      float divisor = 0;
      for (int64_t k = 0; k < window.kernel[axis]; ++k) {
        const bool counts = pool.mode == VL_POOL_AVERAGE_PADDED ? input_at(k) < window.input[axis] + window.after[axis]
                                                                : is_inside(input_at(k));
        divisor += counts ? 1 : 0;
      }
      for (int64_t k = 0; k < window.kernel[axis]; ++k) {
        const int64_t in = input_at(k);
        if (!is_inside(in)) continue;
        by_place[forward ? out : in].push_back(
            {(forward ? in : out) * steps_[axis], static_cast<std::int32_t>(k * place_stride), 1 / divisor});
      }
    }
    for (const std::vector<Cell>& cells : by_place) {
      axes_[axis].cells.append_range(cells);
      axes_[axis].end_place();
    }
  }

  Axes axes_;
};

class ResampleKernel : public GatheringKernel {
 public:
  ResampleKernel(const vl_task& task, const vl_op& op)
      : GatheringKernel(task, op.inputs[0].shape + 1, op.outputs[0].shape + 1, nullptr),
        bands_(op.inputs[1].slot),
        weights_(op.inputs[2].slot) {}

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const auto* band = backend::address<const std::array<std::int32_t, 3>>(launch.bindings[bands_]);
    const auto* weights = backend::address<const float>(launch.bindings[weights_]);
    Axes axes;
    for (int axis = 0; axis < 3; ++axis) {
      axes[axis].bounds.reserve(size_[axis] + 1);
      axes[axis].cells.reserve(2 * size_[axis]);
      for (int64_t place = 0; place < size_[axis]; ++place) {
        const auto [first, count, first_weight] = *band++;
        for (int64_t k = 0; k < count; ++k)
          axes[axis].cells.push_back({(first + k) * steps_[axis], 0, weights[first_weight + k]});
        axes[axis].end_place();
      }
    }
    gather(axes, launch);
  }

 private:
  int bands_;
  int weights_;
};

}  // namespace

KernelPointer pool_kernel(const vl_task& task) {
  const vl_op& op = task.ops[0];
  if (op.kind == VL_RESAMPLE) return std::make_unique<ResampleKernel>(task, op);
  return std::make_unique<PoolKernel>(task, op, op.pool.window, op.kind == VL_POOL);
}

}  // namespace volute::cpu
