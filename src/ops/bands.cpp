#include "ops/bands.hpp"

#include <algorithm>
#include <limits>

#include "ops/common.hpp"

namespace volute {
namespace {

std::int64_t longest_run(const Bands& bands) { return std::ranges::max(bands.runs, {}, &Bands::Run::count).count; }

Tensor filter_by_gathering(const Tensor& x, int axis, const Bands& bands) {
  if (std::ssize(bands.runs) == x.size(axis)) return x;
  Tensor cells = bands.unfold(x, axis);
  if (!is_floating(x.dtype())) return cells;
  const std::int64_t width = longest_run(bands);
  std::vector<double> padded;
  for (const Bands::Run& run : bands.runs) {
    for (std::int64_t k = 0; k < width; ++k) padded.push_back(k < run.count ? bands.weights[run.first_weight + k] : 0);
  }
  const Tensor weights = along_axis(tensor(padded, padded.size(), {wide(x.dtype()), x.device()}), axis, x.rank());
  // A weight of 0 would turn an infinity into NaN.
  const Tensor terms = zero_where(weights == 0, cells * weights);
  Shape shape = x.shape();
  shape[axis] = width;
  shape.insert(axis, std::ssize(bands.runs));
  return terms.reshape(shape).sum(axis + 1);
}

// Undefined if the backend has no such op. The weights are passed as Real.
template <class Real>
Tensor filter_at_once(const Tensor& x, const std::vector<Bands>& axes, const Shape& result) {
  // A picture's few planes are filtered as they lie, which saves interleaving them.
  const bool planar = x.size(1) <= 4 && same_steps(layout_of(x), row_major(x.shape()));
  Shape from{planar ? x.size(0) * x.size(1) : x.size(0), planar ? 1 : x.size(1), 1, 1, 1};
  Shape to = from;
  for (int axis = 2, place = 7 - x.rank(); axis < x.rank(); ++axis, ++place) {
    from[place] = x.size(axis);
    to[place] = result[axis];
  }

  const std::int64_t places = to[2] + to[3] + to[4];
  std::vector<std::int32_t> table;
  std::vector<Real> weights;
  table.reserve(3 * places);
  const auto append = [&](const Bands& bands) {
    for (const Bands::Run& run : bands.runs) {
      for (const std::int64_t number : {run.first, run.count, run.first_weight + std::ssize(weights)})
        table.push_back(static_cast<std::int32_t>(number));
    }
    weights.insert(weights.end(), bands.weights.begin(), bands.weights.end());
  };
  for (int axis = x.rank(); axis < from.size(); ++axis) append(Bands::identity(1));
  std::ranges::for_each(axes, append);
  if (std::max(std::ssize(weights), std::ranges::max(from)) > std::numeric_limits<std::int32_t>::max()) return {};
  const TensorOptions there{.device = x.device()};
  const Tensor y =
      runtime::resample(x.reshape(from), tensor(table, {places, 3}, there), tensor(weights, weights.size(), there), to);
  return y.defined() ? y.reshape(result) : y;
}

}  // namespace

Bands Bands::identity(std::int64_t size) {
  Bands bands(size);
  for (std::int64_t i = 0; i < size; ++i) {
    bands.begin(i);
    bands.add(1);
  }
  return bands;
}

Bands Bands::transposed(std::int64_t size) const {
  Bands back(size);
  auto first = runs.begin();
  for (std::int64_t cell = 0; cell < size; ++cell) {
    while (first != runs.end() && first->first + first->count <= cell) ++first;
    back.begin(first - runs.begin());
    for (auto run = first; run != runs.end() && run->first <= cell; ++run)
      back.add(weights[run->first_weight + cell - run->first]);
  }
  return back;
}

Tensor Bands::unfold(const Tensor& x, int axis) const {
  const std::int64_t width = longest_run(*this);
  std::vector<std::int64_t> cells;
  for (const Run& run : runs) {
    for (std::int64_t k = 0; k < width; ++k) cells.push_back(run.first + std::min(k, run.count - 1));
  }
  return take(x, axis, tensor(cells, cells.size(), {.device = x.device()}));
}

Tensor filter_axes(const char* op, const Tensor& x, std::vector<Bands> axes) {
  Shape shape = x.shape();
  for (int axis = 2; axis < x.rank(); ++axis) shape[axis] = std::ssize(axes[axis - 2].runs);
  if (shape == x.shape()) return x;
  const auto at_once = x.dtype() == DType::f64 ? filter_at_once<double> : filter_at_once<float>;
  Tensor y = is_floating(x.dtype()) ? at_once(x.detach(), axes, shape) : Tensor();
  if (!y.defined()) {
    y = x.detach();
    for (int axis = x.rank() - 1; axis >= 2; --axis) y = filter_by_gathering(y, axis, axes[axis - 2]);
  }
  return History(op, y.to(x.dtype())).wrt(x, [op, axes = std::move(axes), input = x.shape()](const Tensor& dy) {
    std::vector<Bands> back;
    for (int axis = 2; axis < input.size(); ++axis) back.push_back(axes[axis - 2].transposed(input[axis]));
    return filter_axes(op, dy, std::move(back));
  });
}

}  // namespace volute
