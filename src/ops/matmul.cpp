#include <volute/ops/matmul.hpp>
#include <volute/ops/random.hpp>
#include <volute/ops/reduce.hpp>

#include <cmath>
#include <limits>

#include "ops/common.hpp"

namespace volute {
namespace {

Tensor product(const Tensor& a, const Tensor& b, const Tensor& bias = {});

Tensor transposed(const Tensor& x) { return x.transpose(-2, -1); }

// a times b, laid out by columns or by rows, so that a gradient needs no copy to match its operand.
Tensor product_by(bool columns, const Tensor& a, const Tensor& b) {
  return columns ? transposed(product(transposed(b), transposed(a))) : product(a, b);
}

bool lies_by_columns(const Tensor& x) {
  const Ints& strides = layout_of(x).strides;
  return strides[x.rank() - 2] == 1 && strides.back() != 1;
}

// Of two matrices, or of two batches of them.
Tensor product(const Tensor& a, const Tensor& b, const Tensor& bias) {
  const auto batch = [](const Tensor& x) {
    const Layout& layout = layout_of(x);
    return x.rank() == 3
               ? x
               : runtime::view(
                     x,
                     {{1, layout.shape[0], layout.shape[1]}, {0, layout.strides[0], layout.strides[1]}, layout.offset});
  };
  Tensor y = runtime::matmul(batch(a), batch(b), bias);
  if (a.rank() == 2) y = y.squeeze(0);
  return History("matmul", y)
      .wrt(bias, [](const Tensor& dy) { return dy; })
      .wrt(
          b,
          [columns = lies_by_columns(b)](const Tensor& dy, const Tensor& left) {
            return product_by(columns, transposed(left), dy);
          },
          a)
      .wrt(
          a,
          [columns = lies_by_columns(a)](const Tensor& dy, const Tensor& right) {
            return product_by(columns, dy, transposed(right));
          },
          b);
}

// [..., K] times [K, N], as one product of matrices.
Tensor rows_times(const Tensor& x, const Tensor& matrix, const Tensor& bias) {
  Shape shape = x.shape();
  shape[x.rank() - 1] = 1;
  const Tensor y = product(x.reshape({shape.numel(), x.size(-1)}), matrix, bias);
  shape[x.rank() - 1] = matrix.size(1);
  return y.reshape(shape);
}

Shape leading(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape shape, std::int64_t rows, std::int64_t columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0 && a.size(-1) == b.size(std::max(b.rank() - 2, 0)),
          "matmul: the shapes {} and {} cannot be multiplied", a.shape(), b.shape());
  if (b.rank() == 1 && a.rank() > 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.rank() == 1 && b.rank() > 2) return matmul(a.unsqueeze(0), b).squeeze(-2);
  const auto [left, right] = std::pair(autocast(a), autocast(b));
  expect_alike("matmul", left, right);
  if (b.rank() == 1) return sum_over(multiply(left, right, wide(left.dtype())), 1, left.dtype()).squeeze(0);
  if (b.rank() == 2) return rows_times(left, right, {});
  const Shape batch = broadcast_shapes("matmul", leading(a), leading(b));
  const auto batched = [&](const Tensor& x) { return x.expand(with_matrix(batch, -1, -1)).flatten(0, -3); };
  return product(batched(left), batched(right)).reshape(with_matrix(batch, a.size(-2), b.size(-1)));
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  require(x.rank() > 0 && weight.rank() == 2 && x.size(-1) == weight.size(1),
          "linear: a weight of shape {} does not fit an input of shape {}", weight.shape(), x.shape());
  const auto [rows, matrix] = std::pair(autocast(x), autocast(weight));
  expect_alike("linear", rows, matrix);
  const Tensor shift = autocast(bias);
  if (shift.defined()) {
    require(shift.shape() == Shape(weight.size(0)), "linear: expected a bias of shape [{}], not {}", weight.size(0),
            shift.shape());
    expect_alike("linear", rows, shift);
  }
  return rows_times(rows, transposed(matrix), shift);
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options) {
  constexpr double barred = -std::numeric_limits<double>::infinity();
  require(query.rank() >= 2 && key.rank() >= 2 && query.size(-1) == key.size(-1),
          "attention: keys of shape {} do not fit queries of shape {}", key.shape(), query.shape());
  const Tensor products = matmul(query, transposed(key));
  Tensor scores = multiply(products, options.scale.value_or(1 / std::sqrt(query.size(-1))), wide(products.dtype()));
  if (options.is_causal)
    scores = where(tril(full({query.size(-2), key.size(-2)}, true, {.device = query.device()})), scores, barred);
  const Tensor& mask = options.attn_mask;
  if (!mask.defined()) return dropout(softmax(scores, -1), options.dropout_p).to(products.dtype());
  expect_broadcast("attention", "mask", mask, scores.shape());
  require(mask.dtype() == DType::boolean || is_floating(mask.dtype()),
          "attention: expected a bool or floating mask, not {}", mask.dtype());
  scores = mask.dtype() == DType::boolean ? where(mask, scores, barred) : scores + mask;
  const Tensor blind = all(scores == barred, -1, true);
  return dropout(zero_where(blind, softmax(zero_where(blind, scores), -1)), options.dropout_p).to(products.dtype());
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  require(key.rank() >= 2 && value.rank() >= 2 && key.size(-2) == value.size(-2),
          "attention: values of shape {} do not fit keys of shape {}", value.shape(), key.shape());
  return matmul(attention_weights(query, key, options), value);
}

}  // namespace volute
