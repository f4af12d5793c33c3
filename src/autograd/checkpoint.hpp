#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "autograd/node.hpp"

namespace volute::autograd {

/// One call of a checkpointed function. What its ops save is only counted, and is made again when it is first needed.
class Frame : public std::enable_shared_from_this<Frame> {
 public:
  using Body = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  Frame(Body body, const std::vector<Tensor>& inputs);
  /// The innermost one that this thread is running, or null.
  static Frame* current();

  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  /// Returns the place of a view that an op wants saved.
  std::size_t note(const runtime::View& view);
  const runtime::View& recomputed(std::size_t place);

 private:
  Body body_;
  std::vector<Saved> inputs_;
  std::optional<DType> autocast_ = Autocast::current();
  std::vector<std::int64_t> draws_;
  std::vector<Shape> shapes_;
  bool repeating_ = false;
  std::vector<runtime::View> views_;
};

}  // namespace volute::autograd
