// The ops that work along one axis: gather, scatter-add, cumulative sum and sort.
#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "kernels.hpp"
#include "simd/prefetcher.hpp"
#include "simd/tiles.hpp"
#include "threads.hpp"

namespace volute::cpu {
namespace {

// So many indices, from `first` on, count up from `place`.
struct Run {
  int64_t first;
  int64_t place;
  int64_t count;
};

// Lines that lie side by side. Rows go along the op's axis, and columns along the innermost one.
struct Sheet {
  View x;
  View index;
  View y;
  int64_t x_length;
  int64_t y_length;
  int64_t columns;
  bool descending;
  std::span<const Run> runs = {};  // All of a single line's indices, if they are long.

  [[nodiscard]] int64_t place(int64_t row, int64_t column, int64_t length) const {
    return std::clamp<int64_t>(index.start<int64_t>()[row * index.row + column * index.column], 0, length - 1);
  }
};

// Padding gives many lines the same indices, which mostly count up.
std::vector<Run> long_runs(const Sheet& sheet, int64_t count, int64_t length) {
  std::vector<Run> runs;
  for (int64_t r = 0; r < count; ++r) {
    const int64_t place = sheet.place(r, 0, length);
    if (runs.empty() || runs.back().place + runs.back().count != place) runs.push_back({r, place, 0});
    ++runs.back().count;
    if (std::ssize(runs) * 8 > count) return {};
  }
  return runs;
}

// The processor cannot foresee a line that is visited out of order.
template <class T>
void prefetch_next(const T* line, int64_t length, int64_t visits) {
  if (length <= 8 * visits && length <= 16384)
    prefetch_lines(reinterpret_cast<const char*>(line + length), length * int64_t{sizeof(T)});
}

template <class T>
T& at(const View& view, int64_t row, int64_t column) {
  return view.start<T>()[row * view.row + column * view.column];
}

template <class T>
void gather(const Sheet sheet) {
  const bool whole_rows = sheet.index.column == 0 && sheet.x.column == 1 && sheet.y.column == 1 && sheet.columns > 2;
  if (sheet.columns == 1) {
    const T* x = sheet.x.start<T>();
    T* y = sheet.y.start<T>();
    if (sheet.x.row == 1 && sheet.runs.empty()) prefetch_next(x, sheet.x_length, sheet.y_length);
    for (const Run& run : sheet.runs) std::memcpy(y + run.first, x + run.place, run.count * sizeof(T));
    for (int64_t r = 0; sheet.runs.empty() && r < sheet.y_length; ++r)
      y[r * sheet.y.row] = x[sheet.place(r, 0, sheet.x_length) * sheet.x.row];
    return;
  }
  for (int64_t r = 0; r < sheet.y_length; ++r) {
    if (whole_rows) {
      std::memcpy(&at<T>(sheet.y, r, 0), &at<T>(sheet.x, sheet.place(r, 0, sheet.x_length), 0),
                  sheet.columns * sizeof(T));
      continue;
    }
    for (int64_t c = 0; c < sheet.columns; ++c)
      at<T>(sheet.y, r, c) = at<T>(sheet.x, sheet.place(r, c, sheet.x_length), c);
  }
}

// A sheet's tensor as a dense array in the working dtype: where it lies if it is one already, or else a copy.
template <class T>
class DenseSheet {
 public:
  DenseSheet(const View& view, int64_t length, int64_t columns, vl_dtype dtype, bool takes_gaps)
      // A single line is copied as a row.
      : view_(columns > 1 ? view : View{view.base, view.offset, length, view.row}),
        extent_(columns > 1 ? Extent{length, columns} : Extent{1, length}),
        dtype_(dtype),
        in_place_(dtype == working_dtype(dtype) && view_.column == 1 && (takes_gaps || view_.row == extent_.columns)),
        copy_(in_place_ ? 0 : extent_.count() * int64_t{sizeof(T)}) {}

  [[nodiscard]] T* data() const { return in_place_ ? view_.start<T>() : copy_.as<T>(); }
  [[nodiscard]] int64_t stride() const { return in_place_ ? view_.row : extent_.columns; }
  [[nodiscard]] T* loaded() const {
    if (!in_place_) mover_for(dtype_).load(view_, extent_, data(), extent_.columns);
    return data();
  }
  void store() const {
    if (dtype_ == VL_BOOL) std::transform(data(), data() + extent_.count(), data(), [](T sum) { return sum != 0; });
    if (!in_place_) mover_for(dtype_).store(data(), extent_.columns, extent_, view_);
  }

 private:
  View view_;
  Extent extent_;
  vl_dtype dtype_;
  bool in_place_;
  Scratch copy_;
};

// The rest work on dense sheets in the working dtype, so that 16-bit sums are not rounded at each step.
template <class T>
void scatter_add(const Sheet sheet, const DenseSheet<T>& from, const DenseSheet<T>& to) {
  const T* x = from.loaded();
  T* y = to.loaded();
  const int64_t columns = sheet.columns;
  if (columns == 1) {
    if (sheet.runs.empty()) prefetch_next(y, sheet.y_length, sheet.x_length);
    for (const Run& run : sheet.runs) {
#pragma omp simd
      for (int64_t i = 0; i < run.count; ++i) y[run.place + i] += x[run.first + i];
    }
    for (int64_t r = 0; sheet.runs.empty() && r < sheet.x_length; ++r) y[sheet.place(r, 0, sheet.y_length)] += x[r];
    return;
  }
  for (int64_t r = 0; r < sheet.x_length; ++r, x += from.stride()) {
    if (sheet.index.column == 0) {
      T* row = y + sheet.place(r, 0, sheet.y_length) * to.stride();
#pragma omp simd
      for (int64_t c = 0; c < columns; ++c) row[c] += x[c];
    } else {
      for (int64_t c = 0; c < columns; ++c) y[sheet.place(r, c, sheet.y_length) * to.stride() + c] += x[c];
    }
  }
}

template <class T>
void cumsum(const Sheet sheet, const T* x, T* y) {
  using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
  if (sheet.columns == 1) {
    Sum sum = 0;
    for (int64_t r = 0; r < sheet.x_length; ++r) y[r] = static_cast<T>(sum += x[r]);
    return;
  }
  std::vector<Sum> sums(sheet.columns);
  for (int64_t r = 0; r < sheet.x_length; ++r, x += sheet.columns, y += sheet.columns) {
#pragma omp simd
    for (std::size_t c = 0; c < sums.size(); ++c) y[c] = static_cast<T>(sums[c] += x[c]);
  }
}

// A number whose unsigned order is the values' own, with NaN greatest.
template <class T>
std::uint64_t sort_key(T value) {
  constexpr std::uint64_t top = std::uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return value ^ top;
  } else {
    const auto bits = hwy::BitCastScalar<std::uint64_t>(value + 0.0);  // -0 becomes 0.
    return std::isnan(value) ? ~std::uint64_t{0} : (bits & top) != 0 ? ~bits : bits | top;
  }
}

template <class T>
void argsort(const Sheet sheet, const T* values) {
  const Scratch memory(sheet.x_length * int64_t{sizeof(hwy::uint128_t)});
  auto* const pairs = memory.as<hwy::uint128_t>();
  // For a few of many, a heap holds the best so far, and most values are passed over after one comparison.
  const int64_t held = sheet.y_length * 8 < sheet.x_length ? sheet.y_length : sheet.x_length;
  using Signed = std::conditional_t<std::is_integral_v<T>, int64_t, T>;
  for (int64_t c = 0; c < sheet.columns; ++c) {
    const auto value = [&](int64_t r) { return static_cast<Signed>(values[r * sheet.columns + c]); };
    const auto pair = [&](int64_t r) {
      const std::uint64_t key = sort_key(value(r));
      return hwy::uint128_t{.lo = static_cast<std::uint64_t>(r), .hi = sheet.descending ? ~key : key};
    };
    for (int64_t r = 0; r < held; ++r) pairs[r] = pair(r);
    if (held < sheet.x_length) std::make_heap(pairs, pairs + held);
    for (int64_t r = held; r < sheet.x_length; ++r) {
      const Signed worst = value(static_cast<int64_t>(pairs[0].lo));
      while (r < sheet.x_length && (sheet.descending ? value(r) <= worst : value(r) >= worst)) ++r;
      if (r == sheet.x_length || pairs[0] < pair(r)) continue;
      std::pop_heap(pairs, pairs + held);
      pairs[held - 1] = pair(r);
      std::push_heap(pairs, pairs + held);
    }
    hwy::VQSort(pairs, held, hwy::SortAscending());
    for (int64_t r = 0; r < sheet.y_length; ++r) at<int64_t>(sheet.y, r, c) = static_cast<int64_t>(pairs[r].lo);
  }
}

class LineKernel : public backend::Kernel {
 public:
  LineKernel(const vl_task& task, const vl_op& op)
      : kind_(op.kind),
        axis_(op.axis),
        descending_(op.descending != 0),
        tensors_{op.inputs[0], op.inputs[op.input_count - 1], op.outputs[0]},

        team_(task, static_cast<double>(backend::element_count(op.inputs[op.input_count - 1])) *
                        (kind_ == VL_ARGSORT ? 20 : 1)) {
    const vl_tensor& y = tensors_[2];
    // Short lines go side by side too, or setting each up would take longer than its work.
    column_axis_ = axis_ < y.rank - 1                                        ? y.rank - 1
                   : std::max(y.shape[axis_], tensors_[1].shape[axis_]) < 32 ? y.rank - 2
                                                                             : -1;
    const int64_t columns = column_axis_ < 0 ? 1 : y.shape[column_axis_];
    const int64_t sheets = backend::element_count(y) / y.shape[axis_] / columns;
    // Rows that are gathered whole are independent. Elsewhere a job has whole lines, few enough to stay in cache.
    const bool by_rows = columns == 1 || (column_axis_ > axis_ && tensors_[1].strides[column_axis_] == 0);
    const int64_t longest = std::max(tensors_[0].shape[axis_], y.shape[axis_]);
    const int64_t fitting =
        std::max<int64_t>((column_axis_ < axis_ ? 4096 : 65536) / longest, by_rows && y.dtype == VL_F32 ? 4096 : 16);
    shares_rows_ = kind_ == VL_GATHER && by_rows;
    width_ = shares_rows_ ? columns : even_piece(columns, std::min(fitting, divide_up(columns * sheets, team_.size())));
    pieces_ = shares_rows_ ? std::min(divide_up(4 * team_.size(), sheets), y.shape[axis_]) : divide_up(columns, width_);
    jobs_ = sheets * pieces_;
    shares_index_ = kind_ <= VL_SCATTER_ADD && column_axis_ < 0 && pieces_ == 1 && sheets >= 4 * team_.parts() &&
                    tensors_[0].strides[axis_] == 1 && y.strides[axis_] == 1 &&
                    !backend::varies_along(tensors_[1], ~(1U << axis_));
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    team_.split(jobs_, [&](int /*part*/, Range jobs) {
      std::vector<Run> runs;
      for (int64_t job = jobs.begin; job < jobs.end; ++job) {
        Sheet sheet = sheet_of(launch, job);
        if (shares_index_ && job == jobs.begin)
          runs = long_runs(sheet, tensors_[1].shape[axis_], tensors_[kind_ == VL_GATHER ? 0 : 2].shape[axis_]);
        sheet.runs = runs;
        run_sheet(sheet);
      }
    });
  }

 private:
  [[nodiscard]] Sheet sheet_of(const vl_launch& launch, int64_t job) const {
    const vl_tensor& y = tensors_[2];
    const Range rows = shares_rows_ ? share(job % pieces_, pieces_, y.shape[axis_]) : Range{0, y.shape[axis_]};
    const Range columns = piece(shares_rows_ ? 0 : job % pieces_, width_, column_axis_ < 0 ? 1 : y.shape[column_axis_]);
    const auto view = [&](const vl_tensor& tensor, int64_t first_row) {
      View result{backend::address(launch.bindings[tensor.slot]), 0, tensor.strides[axis_],
                  column_axis_ < 0 ? 0 : tensor.strides[column_axis_]};
      result.offset = first_row * result.row + columns.begin * result.column;
      for (int64_t axis = y.rank - 1, rest = job / pieces_; axis >= 0; --axis) {
        if (axis == axis_ || axis == column_axis_) continue;
        result.offset += rest % y.shape[axis] * tensor.strides[axis];
        rest /= y.shape[axis];
      }
      return result;
    };
    return {view(tensors_[0], 0), view(tensors_[1], rows.begin),
            view(y, rows.begin),  tensors_[0].shape[axis_],
            rows.size(),          columns.size(),
            descending_};
  }

  void run_sheet(const Sheet& sheet) const {
    const vl_dtype dtype = tensors_[0].dtype;
    if (kind_ == VL_GATHER) {
      const std::size_t bytes = backend::size_of(dtype);
      return (bytes == 8   ? gather<int64_t>
              : bytes == 4 ? gather<std::int32_t>
              : bytes == 2 ? gather<std::int16_t>
                           : gather<std::int8_t>)(sheet);
    }
    if (working_dtype(dtype) == VL_F32) return run_dense<float>(sheet);
    dtype == VL_F64 ? run_dense<double>(sheet) : run_dense<std::uint64_t>(sheet);
  }

  template <class T>
  void run_dense(const Sheet& sheet) const {
    const bool whole_rows = kind_ == VL_SCATTER_ADD && sheet.index.column == 0;
    const DenseSheet<T> x(sheet.x, sheet.x_length, sheet.columns, tensors_[0].dtype, whole_rows);
    if (kind_ == VL_ARGSORT) return argsort(sheet, x.loaded());
    const DenseSheet<T> y(sheet.y, sheet.y_length, sheet.columns, tensors_[0].dtype, whole_rows);
    kind_ == VL_CUMSUM ? cumsum(sheet, x.loaded(), y.data()) : scatter_add(sheet, x, y);
    y.store();
  }

  vl_op_kind kind_;
  int axis_;
  int column_axis_;
  bool descending_;
  std::array<vl_tensor, 3> tensors_;  // x, the index if there is one, and y.

  Team team_;
  bool shares_rows_;
  bool shares_index_;  // Whether each job is a contiguous line, and all have the same indices.
  int64_t width_;
  int64_t pieces_;  // Of a sheet.
  int64_t jobs_;
};

}  // namespace

KernelPointer line_kernel(const vl_task& task) { return std::make_unique<LineKernel>(task, task.ops[0]); }

}  // namespace volute::cpu
