// How an op states its gradient, beside its checks and its result:
//
//   return History("mul", y)
//       .wrt(a, [](const Tensor& dy, const Tensor& b) { return dy * b; }, b)
//       .wrt(b, [](const Tensor& dy, const Tensor& a) { return dy * a; }, a);
//
// A rule is kept only if its input needs a gradient. It captures no tensor: the tensors that it reads are listed after
// it, so that they can be freed or recomputed, and are passed back to it. The result itself may be one of them.
// Rules are written in differentiable ops, which gives higher derivatives. The engine sums a rule's result over the
// axes that its input was broadcast along, and converts it to the input's dtype.
#pragma once

#include <volute/autograd.hpp>
#include <volute/tensor.hpp>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "runtime/value.hpp"

namespace volute::autograd {

/// Whether history is being recorded and x, which may be undefined, needs a gradient.
bool tracks(const Tensor& x);

/// What a rule is given in the backward pass.
struct Step {
  std::span<const Tensor> output_grads;  ///< Undefined for outputs that were not used.
  std::span<const Tensor> saved;
  std::span<const char> needed;   ///< By input.
  std::span<Tensor> input_grads;  ///< To fill in. One that stays undefined counts as zero.
};

using Rule = std::function<void(const Step&)>;

/// Gives history to outputs that have none, by one rule for all inputs. It is for ops with several outputs, and for
/// gradients that share work. It does nothing if no input is tracked. Inputs and saved tensors may be undefined.
void attach(const char* op, std::span<Tensor> outputs, std::span<const Tensor> inputs, std::span<const Tensor> saved,
            Rule rule);

/// Gives history to one result that has none, by a rule for each input.
class History {
 public:
  History(const char* op, Tensor result) : op_(op), result_(std::move(result)) {}

  template <class Gradient, class... Saved>
  History&& wrt(const Tensor& input, Gradient gradient, const Saved&... saved) && {
    if (tracks(input)) {
      add(input, {saved...}, [gradient = std::move(gradient)](const Step& step) {
        step.input_grads[0] = [&]<std::size_t... I>(std::index_sequence<I...>) {
          return gradient(step.output_grads[0], step.saved[I]...);
        }(std::index_sequence_for<Saved...>{});
      });
    }
    return std::move(*this);
  }

  operator Tensor() && {
    return node_ ? runtime::make_tensor(runtime::view_of(result_), {std::move(node_)}) : std::move(result_);
  }

 private:
  void add(const Tensor& input, std::initializer_list<Tensor> saved, Rule rule);

  const char* op_;
  Tensor result_;
  Ref<runtime::Source> node_;
};

}  // namespace volute::autograd
