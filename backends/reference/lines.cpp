// The ops that work along one axis: gather, scatter-add, cumulative sum and sort.
#include <algorithm>
#include <numeric>
#include <vector>

#include "instructions.hpp"
#include "ops.hpp"

namespace volute::reference {
namespace {

using Line = std::vector<Value>;

// Calls compute(x, index, y) for each line along the op's axis, and stores y. `index` is empty if the op has none.
template <class Compute>
void for_each_line(const vl_op& op, const vl_launch& launch, Compute compute) {
  const std::uint32_t other_axes = ~(1U << op.axis);
  const vl_tensor& output = op.outputs[0];
  for (int64_t place = 0; place < count_along(output, other_axes); ++place) {
    const auto offset = [&](const vl_tensor& tensor) {
      return [&tensor, &op, start = offset_along(tensor, other_axes, place)](int64_t i) {
        return start + i * tensor.strides[op.axis];
      };
    };
    const auto read = [&](const vl_tensor& tensor) {
      const Elements elements(tensor, launch);
      const auto at = offset(tensor);
      Line line(tensor.shape[op.axis]);
      for (int64_t i = 0; i < std::ssize(line); ++i) line[i] = elements.get(at(i));
      return line;
    };
    Line y = op.kind == VL_SCATTER_ADD ? read(output) : Line(output.shape[op.axis]);
    compute(read(op.inputs[0]), op.input_count > 1 ? read(op.inputs[1]) : Line{}, y);

    const Elements elements(output, launch);
    const auto at = offset(output);
    for (int64_t i = 0; i < std::ssize(y); ++i) elements.set(at(i), y[i]);
  }
}

int64_t clamped(Value index, const Line& line) { return std::clamp<int64_t>(index.i, 0, std::ssize(line) - 1); }

bool takes_floating(const vl_op& op) { return backend::is_floating(op.inputs[0].dtype); }

}  // namespace

void run_gather(const vl_op& op, const vl_launch& launch) {
  for_each_line(op, launch, [](const Line& x, const Line& index, Line& y) {
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = x[clamped(index[i], x)];
  });
}

void run_scatter_add(const vl_op& op, const vl_launch& launch) {
  for_each_line(op, launch, [&](const Line& x, const Line& index, Line& y) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      Value& sum = y[clamped(index[i], y)];
      sum = compute(VL_ADD, takes_floating(op), sum, x[i]);
    }
  });
}

void run_cumsum(const vl_op& op, const vl_launch& launch) {
  for_each_line(op, launch, [&](const Line& x, const Line&, Line& y) {
    std::partial_sum(x.begin(), x.end(), y.begin(),
                     [&](Value a, Value b) { return compute(VL_ADD, takes_floating(op), a, b); });
  });
}

void run_argsort(const vl_op& op, const vl_launch& launch) {
  for_each_line(op, launch, [&](const Line& x, const Line&, Line& y) {
    std::vector<int64_t> order(x.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      if (op.descending == 0) std::swap(a, b);
      return is_greater(x[a], x[b], takes_floating(op));
    });
    for (std::size_t i = 0; i < y.size(); ++i) y[i].i = order[i];
  });
}

}  // namespace volute::reference
