#include "autograd/sum.hpp"

#include <volute/ops/elementwise.hpp>
#include <volute/ops/join.hpp>

#include "runtime/queue.hpp"
#include "runtime/record.hpp"

namespace volute::autograd {

void GradientSum::add(Tensor term) {
  if (!term.defined()) return;
  if (!sum_.defined()) {
    dtype_ = term.dtype();
    sum_ = std::move(term);
    terms_ = 1;
  } else if (!postpone(term)) {
    accumulate(term);
  } else if (held_ > 4 * sum_.numel()) {  // The operands would otherwise be kept for the whole loop.
    multiply_postponed();
  }
}

Tensor GradientSum::take() {
  if (!lefts_.empty()) multiply_postponed();
  if (terms_ > 2) sum_ = sum_.to(dtype_);
  terms_ = 0;
  return std::exchange(sum_, {});
}

// A long sum in 16 bits would stop growing.
void GradientSum::accumulate(const Tensor& term) {
  if (++terms_ == 3) sum_ = sum_.to(promote(dtype_, DType::f32));
  sum_ = sum_ + term;
}

void GradientSum::multiply_postponed() {
  held_ = 0;
  const Tensor product = runtime::matmul(cat(std::exchange(lefts_, {}), 2), cat(std::exchange(rights_, {}), 1), {})[0];
  accumulate(transposed_ ? product.transpose(0, 1) : product);
}

// The product has been recorded, but it never runs if nothing holds it.
bool GradientSum::postpone(const Tensor& term) {
  if (term.rank() != 2 || term.requires_grad()) return false;
  const runtime::Value& value = runtime::value_of(term);
  const auto made = runtime::Queue::of(value.device).unread_op(value);
  if (!made || made->op.kind != VL_MATMUL || made->shape[0] != 1 || made->inputs[2].defined()) return false;
  const auto [rows, columns, depth] = std::tuple(made->shape[1], made->shape[2], made->inputs[0].size(2));
  if (depth * (rows + columns) > rows * columns) return false;
  const Layout plain = row_major({rows, columns});
  const bool transposed = runtime::layout_of(term) == permuted(plain, {1, 0});
  if ((!transposed && runtime::layout_of(term) != plain) || (!lefts_.empty() && transposed != transposed_))
    return false;
  transposed_ = transposed;
  held_ += depth * (rows + columns);
  lefts_.push_back(made->inputs[0]);
  rights_.push_back(made->inputs[1]);
  return true;
}

}  // namespace volute::autograd
