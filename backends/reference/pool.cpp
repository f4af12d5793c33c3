// Max and average pooling, and their gradients.
#include <vector>

#include "ops.hpp"
#include "window.hpp"

namespace volute::reference {
namespace {

double divisor(const vl_pool& pool, const Footprint& footprint) {
  return static_cast<double>(pool.mode == VL_POOL_AVERAGE ? std::ssize(footprint.taps) : footprint.padded_cells);
}

// Calls visit(in, out, tap, footprint) for each element of x in the window of each element of y.
template <class Visit>
void for_each_pair(const vl_pool& pool, Visit visit) {
  slide(pool.window, pool.batch, [&](int64_t output, const Footprint& footprint) {
    for (const Tap& tap : footprint.taps) {
      for (int64_t c = 0; c < pool.channels; ++c) {
        visit(tap.pixel * pool.channels + c, output * pool.channels + c, tap, footprint);
      }
    }
  });
}

}  // namespace

void run_pool(const vl_op& op, const vl_launch& launch) {
  const bool max = op.pool.mode == VL_POOL_MAX;
  const std::vector<double> x = Elements(op.inputs[0], launch).read();
  std::vector<double> y(backend::element_count(op.outputs[0]), max ? -INFINITY : 0);
  std::vector<double> winners(y.size());
  for_each_pair(op.pool, [&](int64_t in, int64_t out, const Tap& tap, const Footprint& footprint) {
    if (!max) {
      y[out] += x[in] / divisor(op.pool, footprint);
    } else if (&tap == footprint.taps.data() || is_greater({.f = x[in]}, {.f = y[out]}, true)) {
      y[out] = x[in];
      winners[out] = static_cast<double>(tap.cell);
    }
  });
  Elements(op.outputs[0], launch).write(y);
  if (op.output_count > 1) Elements(op.outputs[1], launch).write(winners);
}

void run_pool_grad(const vl_op& op, const vl_launch& launch) {
  const bool max = op.pool.mode == VL_POOL_MAX;
  const std::vector<double> dy = Elements(op.inputs[0], launch).read();
  const std::vector<double> winners = max ? Elements(op.inputs[1], launch).read() : std::vector<double>{};
  std::vector<double> dx(backend::element_count(op.outputs[0]));
  for_each_pair(op.pool, [&](int64_t in, int64_t out, const Tap& tap, const Footprint& footprint) {
    if (!max) {
      dx[in] += dy[out] / divisor(op.pool, footprint);
    } else if (winners[out] == static_cast<double>(tap.cell)) {
      dx[in] += dy[out];
    }
  });
  Elements(op.outputs[0], launch).write(dx);
}

}  // namespace volute::reference
