// Records history, and lets users add to it.
#include <volute/ops/creation.hpp>

#include <algorithm>

#include "autograd/checkpoint.hpp"
#include "core/fail.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"
#include "runtime/settings.hpp"

namespace volute {

using runtime::make_tensor;
using runtime::this_thread;
using runtime::view_of;

namespace autograd {
namespace {

std::atomic<std::uint64_t> next_sequence = 0;

struct Kind {
  Shape shape;
  TensorOptions options;
};

std::vector<Kind> kinds_of(const std::vector<Tensor>& tensors) {
  std::vector<Kind> kinds;
  kinds.reserve(tensors.size());
  for (const Tensor& x : tensors) kinds.push_back(x.defined() ? Kind{x.shape(), x.options()} : Kind{});
  return kinds;
}

Edge edge_to(Node& node, int output) {
  node.retain();
  return {Ref<runtime::Source>(&node), output};
}

}  // namespace

Saved::Saved(const Tensor& tensor, int own_output) : own_output_(own_output) {
  if (!tensor.defined()) return;
  if (own_output < 0) edge_ = tensor.body().edge;
  if (Frame* frame = Frame::current()) {
    place_ = frame->note(view_of(tensor));
    frame_ = frame->shared_from_this();
  } else {
    view_ = view_of(tensor);
  }
}

Tensor Saved::restore(Node* owner) const {
  const runtime::View& view = frame_ ? frame_->recomputed(place_) : view_;
  if (!view.value) return {};
  if (!grad_enabled()) return runtime::Queue::revive(view, {});
  return runtime::Queue::revive(view, own_output_ >= 0 ? edge_to(*owner, own_output_) : edge_);
}

Node::Node(const char* name, std::size_t outputs)
    : op(name), sequence(next_sequence.fetch_add(1, std::memory_order_relaxed)), output_count(outputs) {}

void Node::add(std::span<const Tensor> outputs, std::span<const Tensor> operands, std::span<const Tensor> reads,
               Rule rule) {
  for (const Tensor& x : operands) inputs.push_back(tracks(x) ? Input{x.body().edge, x.shape(), x.dtype()} : Input{});
  saved.reserve(saved.size() + reads.size());
  for (const Tensor& x : reads) {
    const auto own = std::ranges::find_if(
        outputs, [&](const Tensor& y) { return x.defined() && is_floating(x.dtype()) && &x.body() == &y.body(); });
    saved.emplace_back(x, own != outputs.end() ? static_cast<int>(own - outputs.begin()) : -1);
  }
  parts.push_back({std::move(rule), operands.size(), reads.size()});
}

Edge make_leaf(const Tensor& x) {
  require(is_floating(x.dtype()), "only a floating tensor can have a gradient, and this one is {}", x.dtype());
  auto* node = new Node("leaf", 1);
  Edge edge{Ref<runtime::Source>(node)};
  node->leaf = std::make_unique<Leaf>();
  node->leaf->layout = dense(x.shape(), memory_order(runtime::layout_of(x)));
  return edge;
}

bool tracks(const Tensor& x) { return x.defined() && x.body().edge.source && this_thread().grad_enabled; }

void attach(const char* op, std::span<Tensor> outputs, std::span<const Tensor> inputs, std::span<const Tensor> saved,
            Rule rule) {
  if (std::ranges::none_of(inputs, tracks)) return;
  const Ref<Node> node(new Node(op, outputs.size()));
  node->add(outputs, inputs, saved, std::move(rule));
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (is_floating(outputs[i].dtype())) outputs[i] = make_tensor(view_of(outputs[i]), edge_to(*node, i));
  }
}

void History::add(const Tensor& input, std::initializer_list<Tensor> saved, Rule rule) {
  if (!is_floating(result_.dtype())) return;
  if (!node_) node_ = Ref<runtime::Source>(new Node(op_, 1));
  static_cast<Node&>(*node_).add({&result_, 1}, {&input, 1}, saved, std::move(rule));
}

}  // namespace autograd

bool grad_enabled() { return this_thread().grad_enabled; }
GradMode::GradMode(bool enabled) : outer_(std::exchange(this_thread().grad_enabled, enabled)) {}
GradMode::~GradMode() { this_thread().grad_enabled = outer_; }

Autocast::Autocast(std::optional<DType> dtype) : outer_(this_thread().autocast) {
  if (dtype && dtype != DType::bf16 && dtype != DType::f16) fail("Autocast: expected bf16 or f16, not {}", *dtype);
  this_thread().autocast = dtype;
}
Autocast::~Autocast() { this_thread().autocast = outer_; }
std::optional<DType> Autocast::current() { return this_thread().autocast; }

bool Tensor::requires_grad() const { return static_cast<bool>(body().edge.source); }
Tensor Tensor::requiring_grad() const { return make_tensor(view_of(*this), autograd::make_leaf(*this)); }
Tensor Tensor::detach() const { return requires_grad() ? make_tensor(view_of(*this)) : *this; }

Tensor Tensor::grad() const {
  const autograd::Node* node = autograd::node_of(body().edge);
  require(node == nullptr || node->leaf, "grad: only a leaf keeps its gradient; for others use volute::grad or a hook");
  return node != nullptr ? node->leaf->gradient->get() : Tensor();
}

std::function<void()> register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook) {
  require(tensor.requires_grad(), "register_hook: the tensor needs no gradient");
  auto& hooks = autograd::node_of(tensor.body().edge)->hooks;
  std::erase_if(hooks, [](const autograd::Node::Hook& old) { return !*old.function; });
  hooks.push_back(
      {static_cast<std::size_t>(tensor.body().edge.output), std::make_shared<decltype(hook)>(std::move(hook))});
  return [weak = std::weak_ptr(hooks.back().function)] {
    if (const auto function = weak.lock()) *function = nullptr;
  };
}

Function::Tensors Function::operator()(const Tensors& inputs) const {
  require(forward && backward, "{}: it needs both a forward and a backward", name);
  Tensors saved;
  Tensors outputs;
  {
    const NoGrad no_grad;
    outputs = forward(inputs, saved);
  }
  // An input that is returned as it is must stay an input where it is saved.
  for (Tensor& output : outputs) output = output.detach();
  const auto rule = [name = name, backward = backward, given = autograd::kinds_of(inputs),
                     made = autograd::kinds_of(outputs)](const autograd::Step& step) {
    Tensors output_grads(step.output_grads.begin(), step.output_grads.end());
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (!output_grads[i].defined()) output_grads[i] = zeros(made[i].shape, made[i].options);
    }
    const Tensors grads = backward(output_grads, {step.saved.begin(), step.saved.end()});
    require(grads.size() == given.size(), "{}: backward gave {} gradients for {} inputs", name, grads.size(),
            given.size());
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (step.needed[i] == 0 || !grads[i].defined()) continue;
      require(grads[i].shape() == given[i].shape && grads[i].device() == given[i].options.device,
              "{}: backward gave a gradient of shape {} on {} for input {}, of shape {} on {}", name, grads[i].shape(),
              grads[i].device(), i, given[i].shape, given[i].options.device);
      step.input_grads[i] = grads[i];
    }
  };
  autograd::attach("function", outputs, inputs, saved, rule);
  return outputs;
}

}  // namespace volute
