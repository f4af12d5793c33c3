// Matrix products and the three convolution passes.
#include <numeric>
#include <vector>

#include "ops.hpp"
#include "window.hpp"

namespace volute::reference {
namespace {

using Values = std::vector<double>;

double dot(const double* a, const double* b, int64_t count) { return std::transform_reduce(a, a + count, b, 0.0); }

void add_scaled(double* __restrict sum, double scale, const double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] += scale * values[i];
}

// The output's starting values: input 2 repeated, if there is one, or zeros.
Values bias_or_zeros(const vl_op& op, const vl_launch& launch) {
  Values y(backend::element_count(op.outputs[0]));
  if (op.input_count < 3) return y;
  const Values bias = Elements(op.inputs[2], launch).read();
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = bias[i % bias.size()];
  return y;
}

// One matrix of a batch, dense, with its axis `inner` innermost.
Values read_matrix(const vl_tensor& tensor, const vl_launch& launch, int64_t index, int inner) {
  const Elements elements(tensor, launch);
  const int outer = 3 - inner;
  Values values;
  for (int64_t i = 0; i < tensor.shape[outer]; ++i) {
    for (int64_t j = 0; j < tensor.shape[inner]; ++j) {
      values.push_back(
          elements.get(index * tensor.strides[0] + i * tensor.strides[outer] + j * tensor.strides[inner]).f);
    }
  }
  return values;
}

// A convolution is a sum of terms y[out] += x[in + c] * w[weight + c], with c below the width of a group.
// Calls term(in, weight, out, width) for each; the passes differ only in which tensor they sum into.
template <class Term>
void for_each_term(const vl_conv& conv, Term term) {
  const int64_t width = conv.in_channels / conv.groups;
  const int64_t filters = conv.out_channels / conv.groups;
  const int64_t cells = backend::volume(conv.window.kernel);
  slide(conv.window, conv.batch, [&](int64_t output, const Footprint& footprint) {
    for (int64_t group = 0; group < conv.groups; ++group) {
      for (int64_t filter = group * filters; filter < (group + 1) * filters; ++filter) {
        for (const Tap& tap : footprint.taps) {
          term(tap.pixel * conv.in_channels + group * width, (filter * cells + tap.cell) * width,
               output * conv.out_channels + filter, width);
        }
      }
    }
  });
}

}  // namespace

void run_matmul(const vl_op& op, const vl_launch& launch) {
  const int64_t rows = op.inputs[0].shape[1];
  const int64_t depth = op.inputs[0].shape[2];
  const int64_t columns = op.inputs[1].shape[2];
  Values y = bias_or_zeros(op, launch);
  for (int64_t index = 0; index < op.outputs[0].shape[0]; ++index) {
    const Values a = read_matrix(op.inputs[0], launch, index, 2);
    const Values b = read_matrix(op.inputs[1], launch, index, 1);
    for (int64_t m = 0; m < rows; ++m) {
      for (int64_t n = 0; n < columns; ++n) {
        y[(index * rows + m) * columns + n] += dot(&a[m * depth], &b[n * depth], depth);
      }
    }
  }
  Elements(op.outputs[0], launch).write(y);
}

void run_conv_forward(const vl_op& op, const vl_launch& launch) {
  const Values x = Elements(op.inputs[0], launch).read();
  const Values w = Elements(op.inputs[1], launch).read();
  Values y = bias_or_zeros(op, launch);
  for_each_term(op.conv, [&](int64_t in, int64_t weight, int64_t out, int64_t width) {
    y[out] += dot(&x[in], &w[weight], width);
  });
  Elements(op.outputs[0], launch).write(y);
}

void run_conv_data_grad(const vl_op& op, const vl_launch& launch) {
  const Values dy = Elements(op.inputs[0], launch).read();
  const Values w = Elements(op.inputs[1], launch).read();
  Values dx(backend::element_count(op.outputs[0]));
  for_each_term(op.conv, [&](int64_t in, int64_t weight, int64_t out, int64_t width) {
    add_scaled(&dx[in], dy[out], &w[weight], width);
  });
  Elements(op.outputs[0], launch).write(dx);
}

void run_conv_weight_grad(const vl_op& op, const vl_launch& launch) {
  const Values dy = Elements(op.inputs[0], launch).read();
  const Values x = Elements(op.inputs[1], launch).read();
  Values dw(backend::element_count(op.outputs[0]));
  for_each_term(op.conv, [&](int64_t in, int64_t weight, int64_t out, int64_t width) {
    add_scaled(&dw[weight], dy[out], &x[in], width);
  });
  Elements(op.outputs[0], launch).write(dw);
}

}  // namespace volute::reference
