// Pooling and its gradient both gather: each pixel of the result lists the cells that it is made from.
#include "kernels.hpp"
#include "products/sweep.hpp"
#include "simd/windows.hpp"

namespace volute::cpu {
namespace {

class PoolKernel : public backend::Kernel {
 public:
  PoolKernel(const vl_task& task, const vl_op& op)
      : channels_(op.pool.channels),
        from_(op.inputs[0].slot),
        to_(op.outputs[0].slot),
        team_(task,
              0.4 * static_cast<double>(backend::element_count(op.inputs[0]) + backend::element_count(op.outputs[0]))) {
    const bool forward = op.kind == VL_POOL;
    const vl_tensor* taps = op.output_count > 1 ? &op.outputs[1] : op.input_count > 1 ? &op.inputs[1] : nullptr;
    taps_ = taps != nullptr ? taps->slot : VL_NO_SLOT;
    pool_ = pool_for(op.kind, op.pool.mode, op.outputs[0].dtype, taps != nullptr ? taps->dtype : VL_U8);
    const vl_window& window = op.pool.window;
    int64_t places = 1;
    sample_stride_ = channels_;
    for (int axis = 2; axis >= 0; --axis) {
      size_[axis] = forward ? window.output[axis] : window.input[axis];
      list_cells(op.pool, axis, forward, places);
      sample_stride_ *= forward ? window.input[axis] : window.output[axis];
      places *= window.kernel[axis];
    }
    most_cells_ = places;
    pixels_ = op.pool.batch * backend::volume(size_);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(pixels_, [&](int /*part*/, Range pixels) {
      const Scratch memory(most_cells_ * int64_t{sizeof(Cell)});
      auto* const cells = memory.as<Cell>();
      Window window{backend::address(launch.bindings[from_]),
                    cells,
                    0,
                    backend::address(launch.bindings[to_]),
                    pixels.begin * channels_,
                    channels_,
                    taps_ == VL_NO_SLOT ? nullptr : backend::address(launch.bindings[taps_])};
      for_each_run(size_, pixels, [&](int64_t sample, const Point& at, int64_t length, int64_t /*done*/) {
        for (int64_t x = at[2]; x < at[2] + length; ++x, window.offset += channels_) {
          Cell* next = cells;
          for (const Cell& d : cells_[0][at[0]]) {
            for (const Cell& h : cells_[1][at[1]]) {
              const Cell row{sample * sample_stride_ + d.offset + h.offset, d.place + h.place, d.share * h.share};
              for (const Cell& w : cells_[2][x])
                *next++ = {row.offset + w.offset, row.place + w.place, row.share * w.share};
            }
          }
          window.cell_count = next - cells;
          pool_(window);
        }
      });
    });
  }

 private:
  // Offsets, places and shares all separate by axis.
  void list_cells(const vl_pool& pool, int axis, bool forward, int64_t place_stride) {
    const vl_window& window = pool.window;
    cells_[axis].resize(size_[axis]);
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
        cells_[axis][forward ? out : in].push_back(
            {(forward ? in : out) * sample_stride_, static_cast<std::int32_t>(k * place_stride), 1 / divisor});
      }
    }
  }

  int64_t channels_;
  int from_;
  int to_;
  int taps_;
  Team team_;
  Pool pool_;
  Point size_;  // Of the result.
  int64_t pixels_;
  int64_t sample_stride_;
  int64_t most_cells_;
  std::array<std::vector<std::vector<Cell>>, 3> cells_;  // By axis, and by place in the result.
};

}  // namespace

KernelPointer pool_kernel(const vl_task& task) { return std::make_unique<PoolKernel>(task, task.ops[0]); }

}  // namespace volute::cpu
