#include "kernels.hpp"
#include "loops/nest.hpp"

namespace volute::cpu {
namespace {

class MapKernel : public backend::Kernel {
 public:
  explicit MapKernel(const vl_task& task)
      : program_(task.ops[0], Direction::along_rows, task.ops[0].outputs[0].rank - 1),
        team_(task, program_.cycles() * static_cast<double>(backend::element_count(program_.tensors[0]))) {
    const vl_tensor& shape = program_.tensors[0];
    column_axis_ = shape.rank - 1;
    row_axis_ = shape.rank - 2;
    int64_t columns = tile_columns(shape.shape[column_axis_], program_.capacity());
    if (const int axis = crossing_axis(program_, column_axis_); axis >= 0) {
      row_axis_ = axis;
      columns = std::min(columns, crossed_columns(shape.shape[axis]));
    }
    // Two short axes would make tiny tiles, so the rows go along a longer one, and short axes are looped over inside
    // it.
    int first_inside = column_axis_;
    if (row_axis_ >= 0 && shape.shape[row_axis_] * columns < 64) {
      int axis = column_axis_ - 1;
      while (axis >= 0 && shape.shape[axis] < step_group) --axis;
      if (axis >= 0) first_inside = (row_axis_ = axis) + 1;
    }
    for (int axis = 0; axis < first_inside; ++axis) {
      if (axis != row_axis_) tiles_.add(program_, axis);
    }
    tiles_.add(program_, row_axis_, tile_rows(columns, program_.capacity()));
    tiles_.mark_rows();
    for (int axis = first_inside; axis < column_axis_; ++axis) tiles_.add(program_, axis);
    tiles_.add(program_, column_axis_, columns);
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(tiles_.count(), [&](int /*part*/, Range range) {
      Views views;
      program_.bind(views, launch, row_axis_, column_axis_);
      Machine machine(program_.passes[0].elements, launch.scalars + program_.first_scalar);
      tiles_.walk(range, views, [&](Extent extent) { machine.run(views.data(), extent); });
    });
  }

 private:
  Program program_;
  Team team_;
  int row_axis_;
  int column_axis_;
  Nest tiles_;
};

}  // namespace

KernelPointer map_kernel(const vl_task& task) { return std::make_unique<MapKernel>(task); }

}  // namespace volute::cpu
