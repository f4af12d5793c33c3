#include <volute/cell.hpp>

#include "autograd/checkpoint.hpp"
#include "autograd/node.hpp"
#include "core/fail.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"
#include "runtime/settings.hpp"

namespace volute {
namespace runtime {

struct CellState {
  [[nodiscard]] autograd::Leaf& leaf() const { return *autograd::node_of(history)->leaf; }

  [[nodiscard]] Tensor tracked(const Tensor& x) const {
    value_of(x).make_stable();
    return make_tensor(view_of(x), requires_grad ? history : Edge());
  }

  const std::shared_ptr<Cell> value = std::make_shared<Cell>();
  Edge history;  ///< A parameter's leaf, which outlasts its values.
  bool requires_grad = false;
};

}  // namespace runtime

using runtime::layout_of;

Buffer::Buffer(const Tensor& value) : cell_(std::make_shared<runtime::CellState>()) { assign(value); }

runtime::CellState& Buffer::cell() const {
  require(defined(), "an undefined parameter or buffer was used");
  return *cell_;
}

Tensor Buffer::value() const {
  if (!defined()) return {};
  const Tensor* stand_in = autograd::Frame::stand_in(*this);
  return stand_in != nullptr ? *stand_in : cell_->value->get();
}

void Buffer::assign(const Tensor& value) const {
  runtime::CellState& state = cell();
  require(!state.history.source || is_floating(value.dtype()), "assign: a parameter must be floating, not {}",
          value.dtype());
  const Tensor stored = runtime::arrange(value, dense(value.shape(), memory_order(layout_of(value))), value.dtype());
  // It is computed now, so that no later failure can leave the cell without a value.
  runtime::launch(stored);
  const Tensor old = state.value->exchange(state.tracked(stored));
  if (!state.history.source) return;
  const std::scoped_lock lock(state.leaf().mutex);
  state.leaf().layout = {stored.shape(), layout_of(stored).strides};
  if (old.shape() != stored.shape() || old.dtype() != stored.dtype() || old.device() != stored.device())
    state.leaf().gradient->set({});
}

void Buffer::update(const Tensor& value) const {
  constexpr const char* op = "update";
  const runtime::CellState& state = cell();
  const Tensor old = this->value();
  require(value.shape() == old.shape(), "update: expected a value of shape {}, not {}", old.shape(), value.shape());
  runtime::expect_one_device(op, old, value);
  const runtime::ThreadState& thread = runtime::this_thread();
  runtime::Queue& queue = runtime::Queue::of(runtime::value_of(old).device);
  Tensor next = value;
  if (thread.update_condition != nullptr) {
    next =
        runtime::map(op, VL_WHERE, old.dtype(), {runtime::transfer(*thread.update_condition, old.device()), next, old});
  }
  if (const Tensor fault = queue.fault->get(); fault.defined())
    next = runtime::map(op, VL_WHERE, old.dtype(), {fault, old, next});
  next = runtime::arrange(next, layout_of(old), old.dtype());
  autograd::Frame::note_update(*this);
  if (!thread.updates_enabled) {
    if (Tensor* stand_in = autograd::Frame::stand_in(*this)) *stand_in = state.tracked(next);
    return;
  }
  // Only the queue that computes the value can put the old one back.
  if (runtime::value_of(next).origin != &queue) runtime::launch(next);
  queue.rebind(state.value, state.tracked(next));
}

Parameter::Parameter(const Tensor& value) : Buffer(value) {
  cell().history = autograd::make_leaf(this->value());
  set_requires_grad(true);
}

bool Parameter::requires_grad() const { return cell().requires_grad; }

void Parameter::set_requires_grad(bool required) const {
  cell().requires_grad = required;
  cell().value->set(cell().tracked(value()));
}

Tensor Parameter::grad() const { return cell().leaf().gradient->get(); }

void Parameter::set_grad(const Tensor& gradient) const {
  autograd::Leaf& leaf = cell().leaf();
  if (!gradient.defined()) return leaf.gradient->set({});
  const Tensor own = value();
  require(gradient.shape() == own.shape(), "set_grad: expected a gradient of shape {}, not {}", own.shape(),
          gradient.shape());
  runtime::expect_one_device("set_grad", own, gradient);
  runtime::Queue::of(runtime::value_of(own).device)
      .rebind(leaf.gradient, runtime::arrange(gradient, layout_of(own), own.dtype()));
}

UpdateIf::UpdateIf(const Tensor& condition) : outer_(runtime::this_thread().update_condition) {
  require(condition.dtype() == DType::boolean && condition.numel() == 1,
          "UpdateIf: expected one bool, not {} of shape {}", condition.dtype(), condition.shape());
  condition_ = condition.reshape({});
  if (outer_ != nullptr) condition_ = runtime::map("UpdateIf", VL_MINIMUM, DType::boolean, {condition_, *outer_});
  runtime::this_thread().update_condition = &condition_;
}

UpdateIf::~UpdateIf() { runtime::this_thread().update_condition = outer_; }

}  // namespace volute
