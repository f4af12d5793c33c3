#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <volute/cell.hpp>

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

  /// A repeat must find cells as the first run did, so it works on stand-ins for those that the first run updated.
  /// This is the value of a cell's stand-in, or null.
  static Tensor* stand_in(const Buffer& cell);
  /// Tells the running frames that a cell is about to be updated.
  static void note_update(const Buffer& cell);

 private:
  using Cells = std::map<const void*, std::pair<Buffer, Tensor>>;  // By identity.

  Body body_;
  std::vector<Saved> inputs_;
  std::optional<DType> autocast_ = Autocast::current();
  std::vector<std::int64_t> draws_;
  std::vector<Shape> shapes_;
  bool repeating_ = false;
  std::vector<runtime::View> views_;
  Frame* outer_ = nullptr;  // While it runs.
  Cells first_values_;
  Cells stand_ins_;
};

}  // namespace volute::autograd
