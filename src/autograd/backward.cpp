// The backward pass.
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>

#include <algorithm>
#include <numeric>

#include "autograd/node.hpp"
#include "autograd/sum.hpp"
#include "core/fail.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"
#include "runtime/settings.hpp"

namespace volute {
namespace autograd {
namespace {

// Sums a gradient over the axes that its input was broadcast along, and gives it the input's dtype.
Tensor fitted(const char* op, Tensor gradient, const Shape& shape, DType dtype) {
  if (gradient.shape() != shape) {
    const int added = gradient.rank() - shape.size();
    Ints axes;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < gradient.rank(); ++axis) {
      if (axis >= added && gradient.size(axis) == shape[axis - added]) continue;
      fits = axis < added || shape[axis - added] == 1;
      axes.push_back(axis);
    }
    require(fits, "{}: a gradient of shape {} was given for a tensor of shape {}", op, gradient.shape(), shape);
    gradient = gradient.to(promote(gradient.dtype(), dtype)).sum(axes, true).reshape(shape);
  }
  return gradient.to(dtype);
}

void accumulate(Leaf& leaf, const Tensor& gradient) {
  const std::scoped_lock lock(leaf.mutex);
  const Tensor old = leaf.gradient->get();
  const Tensor sum = runtime::arrange(old.defined() ? old + gradient : gradient, leaf.layout, gradient.dtype());
  runtime::Queue::of(runtime::value_of(sum).device).rebind(leaf.gradient, sum);
}

class Pass {
 public:
  // With no targets, gradients go to the leaves.
  Pass(const Tensor& root, const std::vector<Tensor>* targets, bool keeps_history)
      : root_(root), targets_(targets), keeps_history_(keeps_history) {
    entry(root.body().edge);
    // The list grows as it is walked.
    for (std::size_t next = 0; next < entries_.size();) {
      for (const Node::Input& input : entries_[next++].node->inputs) {
        if (input.edge.source) ++entry(input.edge).readers;
      }
    }
    order_.resize(entries_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](int i) { return entries_[i].node->sequence; });
    if (targets != nullptr) prune();
  }

  // Returns the targets' gradients.
  std::vector<Tensor> run(const Tensor& seed) {
    gradient(root_.body().edge).add(seed);
    std::for_each(order_.rbegin(), order_.rend(), [&](int i) {
      visit(entries_[i]);
      runtime::Queue::feed_idle_devices();
    });
    std::vector<Tensor> results;
    if (targets_ == nullptr) return results;
    for (const Tensor& target : *targets_) {
      GradientSum& sum = gradient(target.body().edge);
      sum.add(results.emplace_back(sum.take()));  // A target may be listed twice.
    }
    return results;
  }

 private:
  struct Entry {
    Node* node;
    std::size_t first_gradient;
    int readers = 0;
    bool needed = true;
    bool is_target = false;
    bool visited = false;
  };

  Entry& entry(const Edge& edge) {
    const auto number = static_cast<std::size_t>(numbers_.number(node_of(edge), static_cast<int>(entries_.size())));
    if (number == entries_.size()) {
      entries_.push_back({node_of(edge), gradients_.size()});
      gradients_.resize(gradients_.size() + node_of(edge)->output_count);
    }
    return entries_[number];
  }

  GradientSum& gradient(const Edge& edge) {
    const std::size_t first = entry(edge).first_gradient;
    return gradients_[first + edge.output];
  }

  bool is_needed(const Node::Input& input) { return input.edge.source && entry(input.edge).needed; }

  // Leaves out the nodes that lead to no target.
  void prune() {
    for (const Tensor& target : *targets_) entry(target.body().edge).is_target = true;
    for (const int i : order_) {
      const auto needs = [&](const Node::Input& input) { return is_needed(input); };
      entries_[i].needed = entries_[i].is_target || std::ranges::any_of(entries_[i].node->inputs, needs);
    }
  }

  void visit(Entry& current) {
    if (std::exchange(current.visited, true) || !current.needed) return;
    Node& node = *current.node;
    const std::span sums(&gradients_[current.first_gradient], node.output_count);
    for (GradientSum& sum : sums) grads_.push_back(sum.take());

    for (const auto& [output, function] : std::vector(node.hooks)) {
      Tensor& grad = grads_[output];
      const Tensor other = grad.defined() && *function ? std::function(*function)(grad) : Tensor();
      if (other.defined()) grad = fitted("hook", other, grad.shape(), grad.dtype());
    }
    if (std::ranges::any_of(grads_, &Tensor::defined)) {
      if (!node.leaf) apply_rules(node);
      if (node.leaf && targets_ == nullptr) accumulate(*node.leaf, grads_[0]);
    }
    for (std::size_t i = 0; current.is_target && i < sums.size(); ++i) sums[i].add(grads_[i]);
    grads_.clear();
    // A leaf need not wait for its turn, and whoever hooks it can start early.
    for (const Node::Input& input : node.inputs) {
      if (input.edge.source && node_of(input.edge)->leaf && --entry(input.edge).readers == 0) visit(entry(input.edge));
    }
  }

  void apply_rules(Node& node) {
    std::size_t first_input = 0;
    std::size_t first_saved = 0;
    bool ran = false;
    for (const Node::Part& part : node.parts) {
      const std::span inputs(&node.inputs[std::exchange(first_input, first_input + part.inputs)], part.inputs);
      first_saved += part.saved;
      needed_.clear();
      for (const Node::Input& input : inputs) needed_.push_back(static_cast<char>(is_needed(input)));
      if (!std::ranges::contains(needed_, 1)) continue;
      require(!node.freed, "backward: an earlier pass has freed the history of {}; give that one retain_graph",
              node.op);
      for (std::size_t i = first_saved - part.saved; i < first_saved; ++i)
        saved_.push_back(node.saved[i].restore(&node));
      results_.resize(part.inputs);
      part.rule({grads_, saved_, needed_, results_});
      for (std::size_t i = 0; i < part.inputs; ++i) {
        if (needed_[i] == 0 || !results_[i].defined()) continue;
        gradient(inputs[i].edge).add(fitted(node.op, std::move(results_[i]), inputs[i].shape, inputs[i].dtype));
      }
      saved_.clear();
      results_.clear();
      ran = true;
    }
    if (!ran || keeps_history_ || node.saved.empty()) return;
    node.saved.clear();
    node.freed = true;
  }

  const Tensor root_;
  const std::vector<Tensor>* targets_;
  bool keeps_history_;
  Numbering numbers_;
  std::vector<Entry> entries_;
  std::vector<int> order_;  // The oldest node first.
  std::vector<GradientSum> gradients_;
  // What the current rule is given.
  std::vector<Tensor> grads_;
  std::vector<Tensor> saved_;
  std::vector<char> needed_;
  std::vector<Tensor> results_;
};

std::vector<Tensor> differentiate(const char* op, const Tensor& output, const std::vector<Tensor>* targets,
                                  const GradOptions& options) {
  require(output.requires_grad(), "{}: the tensor has no history; it depends on no leaf, or was made under NoGrad", op);
  const Tensor& given = options.grad_output;
  if (given.defined()) {
    require(given.shape() == output.shape(), "{}: a gradient of shape {} was given for a tensor of shape {}", op,
            given.shape(), output.shape());
    runtime::expect_one_device(op, output, given);
  } else {
    require(output.numel() == 1, "{}: a tensor of shape {} needs a gradient to start from", op, output.shape());
  }
  runtime::ThreadState& thread = runtime::this_thread();
  std::vector<Tensor> results;
  {
    const GradMode mode(options.create_graph);
    const Autocast off(std::nullopt);
    const runtime::Scoped inside(thread.in_backward, true);
    ++thread.phase;
    results = Pass(output, targets, options.retain_graph || options.create_graph)
                  .run(given.defined() ? given.to(output.dtype()) : ones_like(output));
    ++thread.phase;
  }
  runtime::Queue::flush_at_boundary();
  return results;
}

}  // namespace
}  // namespace autograd

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  autograd::differentiate("backward", *this, nullptr, {.grad_output = gradient, .retain_graph = retain_graph});
}

std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs, const GradOptions& options) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].requires_grad(), "grad: input {} needs no gradient; make it with requiring_grad()", i);
  }
  std::vector<Tensor> grads = autograd::differentiate("grad", output, &inputs, options);
  for (std::size_t i = 0; i < grads.size(); ++i) {
    require(grads[i].defined() || options.allow_unused,
            "grad: the output does not depend on input {}; allow_unused permits that", i);
  }
  return grads;
}

}  // namespace volute
