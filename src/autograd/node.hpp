// The history of a tensor: a graph of nodes, each of which points to those that made its inputs.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "autograd/history.hpp"

namespace volute::autograd {

using runtime::Edge;
class Frame;
struct Node;

/// A tensor that a backward pass will read. It is no handle, so the runtime may keep a recipe in place of the values.
class Saved {
 public:
  /// `own_output` says which output of the saving node this is, if any. A node must not point to itself.
  explicit Saved(const Tensor& tensor, int own_output = -1);
  /// It has its history only while history is being recorded.
  [[nodiscard]] Tensor restore(Node* owner) const;

 private:
  runtime::View view_;
  Edge edge_;
  int own_output_;
  std::shared_ptr<Frame> frame_;  ///< If set, it recomputes the values, and view_ is empty.
  std::size_t place_ = 0;
};

/// Where the gradient of a leaf collects.
struct Leaf {
  std::mutex mutex;
  Layout layout;  ///< The leaf's own, so that optimizers run over dense memory.
  const std::shared_ptr<runtime::Cell> gradient = std::make_shared<runtime::Cell>();
};

struct Node : runtime::Source {
  struct Input {
    Edge edge;  ///< Empty if the input is not tracked.
    Shape shape;
    DType dtype = DType::f32;
  };
  /// A rule, and how many of the node's inputs and saved tensors are its own.
  struct Part {
    Rule rule;
    std::size_t inputs;
    std::size_t saved;
  };
  struct Hook {
    std::size_t output;
    std::shared_ptr<std::function<Tensor(const Tensor&)>> function;  ///< It is emptied to remove the hook.
  };

  Node(const char* name, std::size_t outputs);
  /// Adds a rule. `outputs` are the node's results, still without history.
  void add(std::span<const Tensor> outputs, std::span<const Tensor> operands, std::span<const Tensor> reads, Rule rule);

  const char* op;
  const std::uint64_t sequence;  ///< Greater than that of any node that it depends on.
  const std::size_t output_count;
  std::vector<Input> inputs;
  std::vector<Saved> saved;
  std::vector<Part> parts;
  std::vector<Hook> hooks;
  std::unique_ptr<Leaf> leaf;
  bool freed = false;  ///< Whether a backward pass has dropped tensors that it had saved.
};

inline Node* node_of(const Edge& edge) { return static_cast<Node*>(edge.source.get()); }

/// The history of a new leaf like x.
Edge make_leaf(const Tensor& x);

}  // namespace volute::autograd
