#include "autograd/sum.hpp"

#include <volute/ops/elementwise.hpp>
#include <volute/ops/join.hpp>

#include "runtime/queue.hpp"
#include "runtime/record.hpp"

namespace volute::autograd {

void GradientSum::add(Tensor term) {
  if (!sum_.defined()) {
    sum_ = std::move(term);
  } else if (!postpone(term)) {
    sum_ = sum_ + term;
  }
}

Tensor& GradientSum::total() {
  if (lefts_.empty()) return sum_;
  const Tensor product = runtime::matmul(cat(std::exchange(lefts_, {}), 2), cat(std::exchange(rights_, {}), 1), {})[0];
  return sum_ = sum_ + (transposed_ ? product.transpose(0, 1) : product);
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
  lefts_.push_back(made->inputs[0]);
  rights_.push_back(made->inputs[1]);
  return true;
}

}  // namespace volute::autograd
