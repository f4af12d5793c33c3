// Convolution onto a few channels, as in the last layer of a model that makes pictures or sound. Vectors run along a
// row of pixels, since channels would not fill them. Each row of the source adds to all the rows that it reaches at
// once.
#include "products/sweep.hpp"

namespace volute::cpu {
namespace {

// The taps of a sweep are `layers` by `rows` by `columns`, and its rows are consecutive.
struct Phase {
  explicit Phase(const Sweep& of)
      : sweep(of),
        rows(of.reach[1]),
        columns(std::ranges::count_if(
            of.taps, [&](const Tap& tap) { return tap.offset[0] == of.low[0] && tap.offset[1] == of.low[1]; })),
        layers(columns > 0 ? std::ssize(of.taps) / rows / columns : 0) {}

  [[nodiscard]] const Tap& tap(int64_t layer, int64_t row, int64_t column) const {
    return sweep.taps[(layer * rows + row) * columns + column];
  }

  const Sweep& sweep;
  int64_t rows;
  int64_t columns;
  int64_t layers;
};

// Some rows and columns of one layer of a sweep's positions.
struct Patch {
  int64_t sample;
  int64_t layer;
  Range rows;
  Range columns;
};

class PlanarKernel : public ConvKernel {
 public:
  explicit PlanarKernel(const vl_task& task) : ConvKernel(task) {
    set_packing("planar", filter_size_ * source_width_ * target_width_, 0);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const Widened bias(bias_, launch);
    const Results results(target_, launch, team_);
    auto* weights = backend::address<float>(launch.packed);
    for (const Sweep& sweep : sweeps_) {
      const Phase phase(sweep);
      if (launch.pack != 0) pack(phase, launch, weights);
      const int64_t width = even_piece(sweep.count[2], 128, products().panel);
      const int64_t across = divide_up(sweep.count[2], width);
      const int64_t strips = conv_.batch * sweep.count[0] * across;
      const int64_t height =
          even_piece(sweep.count[1], std::min<int64_t>(divide_up(strips * sweep.count[1], 2 * team_.size()), 64));
      const int64_t down = divide_up(sweep.count[1], height);
      team_.split(strips * down, [&](int part, Range jobs) {
        const Floats memory(height * target_width_ * spread(width));
        const Rows sums{memory.data(), spread(width)};
        Cursor source(source_, launch);
        Cursor sink(results, part);
        for (int64_t job = jobs.begin; job < jobs.end; ++job) {
          const auto [sample, layer] = std::div(job / across / down, sweep.count[0]);
          const Patch patch{sample, layer, piece(job / across % down, height, sweep.count[1]),
                            piece(job % across, width, sweep.count[2])};
          for (int64_t i = 0; i < patch.rows.size() * target_width_; ++i)
            std::fill_n(sums.data + i * sums.stride, width, bias_ ? bias.data()[i % target_width_] : 0);
          accumulate(phase, patch, weights, source, sums);
          emit(sweep, patch, sums, sink);
        }
      });
      weights += std::ssize(sweep.taps) * source_width_ * target_width_;
    }
    results.finish();
  }

 private:
  // As [layers, columns, rows from the last, target, source].
  void pack(const Phase& phase, const vl_launch& launch, float* to) const {
    for (int64_t i = 0; i < std::ssize(phase.sweep.taps); ++i, to += target_width_ * source_width_) {
      const Tap& tap =
          phase.tap(i / phase.rows / phase.columns, phase.rows - 1 - i % phase.rows, i / phase.rows % phase.columns);
      View from = filter(backend::address(launch.bindings[weight_.slot]), 0, tap.index);
      std::swap(from.row, from.column);
      mover_for(weight_.dtype).load(from, {target_width_, source_width_}, to, source_width_);
    }
  }

  // `sums` has a row for each channel of each row of the patch.
  void accumulate(const Phase& phase, const Patch& patch, const float* weights, Cursor& source, Rows sums) const {
    const Sweep& sweep = phase.sweep;
    const Products& kernels = products();
    const int64_t length = patch.columns.size() + sweep.reach[2] - 1;
    const int64_t stride = spread(length + step_group);
    const Floats pixels(length * source_width_);
    const Floats planes(source_width_ * stride);
    for (int64_t layer = 0; layer < phase.layers; ++layer) {
      // The row of the source that the first row of taps reads for this row of positions.
      for (int64_t row = patch.rows.begin; row < patch.rows.end + phase.rows - 1; ++row) {
        const Point corner{patch.layer + phase.tap(layer, 0, 0).offset[0], row + sweep.low[1],
                           patch.columns.begin + sweep.low[2]};
        sweep.stage(source, patch.sample, corner, {1, 1, length}, {0, source_width_}, pixels.data(),
                    {0, 0, source_width_});
        turn_({pixels.data(), 0, 1, source_width_}, {source_width_, length}, planes.data(), stride);
        const int64_t top = row - phase.rows + 1;
        const Range reached{std::max(top, patch.rows.begin), std::min(row + 1, patch.rows.end)};
        for (int64_t x = 0; x < patch.columns.size(); x += kernels.panel) {
          for (int64_t column = 0; column < phase.columns; ++column) {
            const int64_t first_tap = (layer * phase.columns + column) * phase.rows + reached.begin - top;
            kernels.multiply({.a = weights + first_tap * target_width_ * source_width_,
                              .a_row = source_width_,
                              .a_column = 1,
                              .b = planes.data() + x + phase.tap(0, 0, column).offset[2] - sweep.low[2],
                              .b_row = stride,
                              .c = sums.data + (reached.begin - patch.rows.begin) * target_width_ * sums.stride + x,
                              .c_row = sums.stride,
                              .rows = reached.size() * target_width_,
                              .columns = std::min(kernels.panel, patch.columns.size() - x),
                              .depth = source_width_,
                              .adds = true});
          }
        }
      }
    }
  }

  void emit(const Sweep& sweep, const Patch& patch, Rows sums, Cursor& sink) const {
    const int64_t length = patch.columns.size();
    const Floats pixels(length * target_width_ + step_group);
    for (int64_t row = patch.rows.begin; row < patch.rows.end; ++row, sums.data += target_width_ * sums.stride) {
      turn_({sums.data, 0, 1, sums.stride}, {length, target_width_}, pixels.data(), target_width_);
      const int64_t first = sweep.target_pixel(patch.sample, {patch.layer, row, patch.columns.begin});
      sink.write({first, length, {0, target_width_}, sweep.spacing[2]}, pixels.data(), target_width_);
    }
  }

  Load turn_ = mover_for(VL_F32).load;
};

}  // namespace

bool suits_planar(const vl_op& op) {
  const vl_window& window = op.conv.window;
  const bool forward = op.kind == VL_CONV_FORWARD;
  return !is_summed(op) && op.conv.groups == 1 && (forward ? op.conv.out_channels : op.conv.in_channels) <= 8 &&
         (!forward || backend::volume(window.stride) == 1) && window.dilation[1] == 1 &&
         window.kernel[2] * window.dilation[2] <= 512;
}

KernelPointer planar_kernel(const vl_task& task) { return std::make_unique<PlanarKernel>(task); }

}  // namespace volute::cpu
