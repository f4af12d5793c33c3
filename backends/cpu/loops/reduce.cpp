// A reduce goes a block of results at a time: a run along the innermost axis that is kept. A tile spans that axis and
// the innermost reduced one, or else two reduced axes.
#include <deque>
#include <utility>

#include "kernels.hpp"
#include "loops/nest.hpp"

namespace volute::cpu {
namespace {

bool is_reduced(const vl_op& op, int axis) { return (op.program.reduce_axes >> axis & 1U) != 0; }

int innermost(const vl_op& op, bool reduced) {
  int axis = op.outputs[0].rank - 1;
  while (axis >= 0 && is_reduced(op, axis) != reduced) --axis;
  return axis;
}

class ReduceKernel : public backend::Kernel {
 public:
  ReduceKernel(const vl_task& task, const vl_op& op)
      : kept_axis_(innermost(op, false)),
        reduced_axis_(innermost(op, true)),
        along_rows_(reduced_axis_ > kept_axis_),
        program_(op, along_rows_ ? Direction::along_rows : Direction::down_columns,
                 along_rows_ ? reduced_axis_ : kept_axis_),
        team_(task, program_.cycles() * static_cast<double>(backend::element_count(op.outputs[0]))) {
    const vl_tensor& shape = op.outputs[0];
    const auto size = [&](int axis) { return axis < 0 ? 1 : shape.shape[axis]; };
    const int column_axis = along_rows_ ? reduced_axis_ : kept_axis_;
    const int crossing = crossing_axis(program_, column_axis);
    row_axis_ = along_rows_ ? row_axis_of(op, crossing) : reduced_axis_;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (axis != kept_axis_ && axis != reduced_axis_ && axis != row_axis_)
        (is_reduced(op, axis) ? tiles_ : blocks_).add(program_, axis);
    }
    // Columns are walked out of order, so they need prefetching, which suits small tiles.
    const int64_t capacity = !along_rows_ && program_.capacity() == plain_tile_size ? tile_size : program_.capacity();
    int64_t columns = tile_columns(size(column_axis), along_rows_ ? capacity : tile_size);
    if (crossing >= 0 && crossing == row_axis_) columns = std::min(columns, crossed_columns(size(crossing)));
    // Long sums in f32 lose accuracy.
    int64_t rows = std::min<int64_t>(tile_rows(columns, capacity), along_rows_ ? tile_size : 128);
    if (has_one_result()) tiles_.add(program_, row_axis_, std::exchange(rows, 1));
    tiles_.add(program_, reduced_axis_, along_rows_ ? columns : rows);
    slice_ = block_ = along_rows_ ? rows : columns;
    if (along_rows_) {
      // Later passes find a block in cache, and each thread gets some.
      const int64_t fitting =
          std::min(4096 / (tiles_.count() * columns), size(kept_axis_) * blocks_.count() / team_.size());
      block_ = std::max<int64_t>(std::min(fitting, tile_size) / rows, 1) * rows;
    }
    blocks_.add(program_, kept_axis_, block_);
    const int64_t busy = round_up(blocks_.count(), team_.size());
    splits_rows_ = program_.passes.size() == 1 &&
                   (blocks_.count() * 8 < busy * 7 || (!along_rows_ && blocks_.count() < 8)) && team_.size() > 1 &&
                   tiles_.count() >= 4 * team_.size();
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    if (splits_rows_) return Worker(*this, launch, team_.parts()).run({0, blocks_.count()});
    team_.split(blocks_.count(), [&](int /*part*/, Range blocks) { Worker(*this, launch, 1).run(blocks); });
  }

 private:
  // Where the columns are reduced. Rows along a kept axis would be no use if that lies far out, or if there is none.
  [[nodiscard]] int row_axis_of(const vl_op& op, int crossing) const {
    const int other = crossing >= 0 ? crossing : reduced_axis_ - 1;
    const bool ordered = std::ranges::contains(backend::instructions(op), VL_ARGMAX, &vl_instruction::opcode);
    return other >= 0 && is_reduced(op, other) && !ordered ? other : kept_axis_;
  }
  [[nodiscard]] bool has_one_result() const { return along_rows_ && row_axis_ != kept_axis_; }

  class Worker {
   public:
    Worker(const ReduceKernel& kernel, const vl_launch& launch, int parts)
        : kernel_(kernel),
          program_(kernel.program_),
          scalars_(launch.scalars + program_.first_scalar),
          parts_(parts),
          tallies_(program_, kernel.block_, parts),
          carried_(program_.carried_bytes(kernel.block_)),
          ending_(program_.ending, scalars_) {
      const bool along = kernel.along_rows_;
      program_.bind(views_, launch, kernel.row_axis_, along ? kernel.reduced_axis_ : kernel.kept_axis_);
      program_.bind_carried(views_, carried_, kernel.block_, along && !kernel.has_one_result() ? 1 : 0, along ? 0 : 1);
      program_.bind(row_views_, launch, -1, kernel.kept_axis_);
      program_.bind_carried(row_views_, carried_, kernel.block_, 0, 1);
      for (const Program::Pass& pass : program_.passes) {
        machines_.emplace_back(pass.rows, scalars_);
        machines_.emplace_back(pass.elements, scalars_);
      }
    }

    void run(Range blocks) {
      kernel_.blocks_.walk(blocks, views_, [&](Extent extent) {
        const int64_t rows = extent.columns;
        for (std::size_t port = 0; port < program_.tensors.size(); ++port)
          row_views_[port].offset = views_[port].offset;
        for (std::size_t i = 0; i < program_.passes.size(); ++i) {
          if (i > 0) run_rows(machines_[2 * i], rows);
          run_pass(program_.passes[i], machines_[2 * i + 1], rows);
        }
        run_rows(ending_, rows);
      });
    }

   private:
    void run_rows(Machine& machine, int64_t rows) {
      machine.forget(program_.carried());
      machine.run(row_views_.data(), {1, rows});
    }

    void run_pass(const Program::Pass& pass, Machine& machine, int64_t rows) {
      if (parts_ == 1) {
        machine.forget(program_.carried());
        run_tiles(pass, machine, views_, 0, {0, kernel_.tiles_.count()}, rows);
      } else {
        kernel_.team_.split(kernel_.tiles_.count(), [&](int part, Range tiles) {
          Machine own(pass.elements, scalars_);
          Views views = views_;
          run_tiles(pass, own, views, part, tiles, rows);
        });
      }
      tallies_.finish(pass, {0, rows}, views_);
    }

    void run_tiles(const Program::Pass& pass, Machine& machine, Views& views, int part, Range tiles,
                   int64_t rows) const {
      const auto shift = [&](int64_t count) {
        for (int port = 0; port < program_.port_count; ++port) views[port].offset += count * row_views_[port].column;
      };
      int64_t seen = 0;
      int64_t row = 0;
      for (; row < rows; row += kernel_.slice_) {
        const int64_t slice = std::min(kernel_.slice_, rows - row);
        seen = 0;
        kernel_.tiles_.walk(tiles, views, [&](Extent step) {
          const bool whole = kernel_.has_one_result();
          const Extent extent = kernel_.along_rows_ ? Extent{slice, step.columns} : Extent{step.columns, slice};
          machine.run(views.data(), whole ? step : extent);
          const int64_t count = whole ? step.count() : step.columns;
          tallies_.add(pass, machine, part, row, whole ? Extent{1, count} : extent, seen);
          seen += count;
        });
        shift(kernel_.slice_);
      }
      shift(-row);
      std::fill_n(tallies_.counts(part), rows, seen);
    }

    const ReduceKernel& kernel_;
    const Program& program_;
    const vl_scalar* scalars_;
    int parts_;
    Tallies tallies_;
    Scratch carried_;
    Machine ending_;
    std::deque<Machine> machines_;  // For each pass, its rows' and its elements'.
    Views views_;
    Views row_views_;  // As one row of a block's length.
  };

  int kept_axis_;
  int reduced_axis_;
  bool along_rows_;
  int row_axis_;
  Program program_;
  Team team_;
  Nest blocks_;
  Nest tiles_;     // Over the reduced axes.
  int64_t block_;  // How many results a block has,
  int64_t slice_;  // and how many of them a tile covers.
  bool splits_rows_;
};

}  // namespace

bool suits_reduce(const vl_op& op) {
  // Shuffling splits the channels into several axes, and a block of results spans only the last.
  const int last = op.outputs[0].rank - 1;
  const bool splintered = last > 0 && innermost(op, true) < last - 1 && op.outputs[0].shape[last] < 8;
  return fits_ports(op) && (!splintered || op.output_count == 1);
}

KernelPointer reduce_kernel(const vl_task& task) { return std::make_unique<ReduceKernel>(task, task.ops[0]); }

}  // namespace volute::cpu
