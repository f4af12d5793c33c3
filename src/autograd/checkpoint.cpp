#include "autograd/checkpoint.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/random.hpp"

namespace volute {
namespace autograd {
namespace {

thread_local Frame* running = nullptr;

}  // namespace

Frame::Frame(Body body, const std::vector<Tensor>& inputs) : body_(std::move(body)) {
  for (const Tensor& input : inputs) inputs_.emplace_back(input);
}

Frame* Frame::current() { return running; }

std::vector<Tensor> Frame::run(const std::vector<Tensor>& inputs) {
  outer_ = running;
  const runtime::Scoped inside(running, this);
  const runtime::RandomTape tape(draws_);
  return body_(inputs);
}

Tensor* Frame::stand_in(const Buffer& cell) {
  for (Frame* frame = running; frame != nullptr; frame = frame->outer_) {
    if (const auto found = frame->stand_ins_.find(cell.identity()); found != frame->stand_ins_.end())
      return &found->second.second;
  }
  return nullptr;
}

void Frame::note_update(const Buffer& cell) {
  for (Frame* frame = running; frame != nullptr; frame = frame->outer_)
    frame->first_values_.try_emplace(cell.identity(), cell, cell.value());
}

std::size_t Frame::note(const runtime::View& view) {
  repeating_ ? views_.push_back(view) : shapes_.push_back(view.geometry.layout.shape);
  return (repeating_ ? views_.size() : shapes_.size()) - 1;
}

const runtime::View& Frame::recomputed(std::size_t place) {
  if (views_.size() == shapes_.size()) return views_[place];
  for (const Frame* frame = running; frame != nullptr; frame = frame->outer_)
    require(frame != this, "checkpoint: the function cannot take gradients of its own ops");
  // The ops must see the same history as before, or they would save other tensors.
  const GradMode recording(true);
  const Autocast autocast(autocast_);
  const runtime::Scoped no_updates(runtime::this_thread().updates_enabled, false);
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const Saved& input : inputs_) inputs.push_back(input.restore(nullptr));
  repeating_ = true;
  views_.clear();
  stand_ins_ = first_values_;
  static_cast<void>(run(inputs));
  stand_ins_.clear();
  if (!std::ranges::equal(shapes_, views_, {}, {},
                          [](const runtime::View& view) { return view.geometry.layout.shape; })) {
    views_.clear();
    fail("checkpoint: the function ran other ops in the backward pass than it did at first");
  }
  return views_[place];
}

}  // namespace autograd

std::vector<Tensor> checkpoint(const autograd::Frame::Body& function, const std::vector<Tensor>& inputs) {
  return grad_enabled() ? std::make_shared<autograd::Frame>(function, inputs)->run(inputs) : function(inputs);
}

Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& input) {
  const auto on_lists = [function](const std::vector<Tensor>& inputs) { return std::vector{function(inputs[0])}; };
  return checkpoint(autograd::Frame::Body(on_lists), std::vector{input})[0];
}

}  // namespace volute
