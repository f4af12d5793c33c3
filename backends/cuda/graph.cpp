// Replays a list of launches as a CUDA graph. Only the nodes of launches whose arguments have changed are touched.
#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "stream.hpp"

namespace volute::cuda {
namespace {

using GraphHandle = std::unique_ptr<CUgraph_st, decltype(&cuGraphDestroy)>;
using ExecutableHandle = std::unique_ptr<CUgraphExec_st, decltype(&cuGraphExecDestroy)>;

GraphHandle capture(CUstream stream, const std::function<void()>& work) {
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  CUgraph graph = nullptr;
  try {
    work();
  } catch (...) {
    if (cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) cuGraphDestroy(graph);
    throw;
  }
  check(cuStreamEndCapture(stream, &graph));
  return {graph, cuGraphDestroy};
}

std::size_t node_count(CUgraph graph) {
  std::size_t count = 0;
  check(cuGraphGetNodes(graph, nullptr, &count));
  return count;
}

// In the order of their capture.
std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::size_t count = node_count(graph);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) check(cuGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

// What a launch had when its nodes were last set.
class Arguments {
 public:
  explicit Arguments(const vl_launch& launch)
      : bindings_(launch.bindings, launch.bindings + launch.binding_count),
        scalars_(launch.scalars, launch.scalars + launch.scalar_count),
        workspace_(launch.workspace),
        packed_(launch.packed),
        pack_(launch.pack) {}

  [[nodiscard]] bool packs_like(const vl_launch& launch) const { return pack_ == launch.pack; }

  [[nodiscard]] bool match(const vl_launch& launch) const {
    const auto same = [](vl_binding a, vl_binding b) { return backend::address(a) == backend::address(b); };
    const auto same_bits = [](vl_scalar a, vl_scalar b) { return a.i == b.i; };
    return same(workspace_, launch.workspace) && same(packed_, launch.packed) && packs_like(launch) &&
           std::equal(bindings_.begin(), bindings_.end(), launch.bindings, same) &&
           std::equal(scalars_.begin(), scalars_.end(), launch.scalars, same_bits);
  }

 private:
  std::vector<vl_binding> bindings_;
  std::vector<vl_scalar> scalars_;
  vl_binding workspace_;
  vl_binding packed_;
  std::int32_t pack_;
};

// Gives a launch's nodes the arguments that its kernel queues now.
class Patch final : public Queue {
 public:
  Patch(Stream& scratch, CUgraphExec executable, std::span<const CUgraphNode> nodes)
      : scratch_(scratch), executable_(executable), nodes_(nodes) {}

  [[nodiscard]] bool succeeded() const { return !failed_ && nodes_.empty(); }

  // A library's arguments are opaque, so its call is captured anew and its nodes are copied.
  void call(const std::function<void(CUstream)>& library) override {
    const GraphHandle graph = capture(scratch_.handle(), [&] { library(scratch_.handle()); });
    for (CUgraphNode node : nodes_of(graph.get())) {
      CUgraphNodeType type{};
      check(cuGraphNodeGetType(node, &type));
      if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
        CUDA_KERNEL_NODE_PARAMS kernel{};
        check(cuGraphKernelNodeGetParams(node, &kernel));
        set(kernel);
      } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
        CUDA_MEMSET_NODE_PARAMS fill{};
        check(cuGraphMemsetNodeGetParams(node, &fill));
        expect(cuGraphExecMemsetNodeSetParams(executable_, next(), &fill, scratch_.gpu().context()));
      } else {
        failed_ = true;
      }
    }
  }

 private:
  void submit(CUfunction function, const Grid& grid, void** arguments) override {
    set(describe_launch(function, grid, arguments));
  }

  void set(const CUDA_KERNEL_NODE_PARAMS& kernel) {
    expect(cuGraphExecKernelNodeSetParams(executable_, next(), &kernel));
  }
  void expect(CUresult result) { failed_ |= result != CUDA_SUCCESS; }

  CUgraphNode next() {
    if (nodes_.empty()) return nullptr;
    CUgraphNode node = nodes_.front();
    nodes_ = nodes_.subspan(1);
    return node;
  }

  Stream& scratch_;
  CUgraphExec executable_;
  std::span<const CUgraphNode> nodes_;
  bool failed_ = false;
};

const Kernel& kernel_of(const vl_launch& launch) { return static_cast<const Kernel&>(backend::kernel_of(launch)); }

class Graph final : public backend::Sequence {
 public:
  Graph(Gpu& gpu, std::span<const vl_launch> launches) : scratch_(gpu, nullptr) { build(launches); }

  void run(backend::Stream& stream, std::span<const vl_launch> launches) override {
    const Current current = scratch_.gpu().activate();
    if (executable_ == nullptr || !patch(launches)) build(launches);
    check(cuGraphLaunch(executable_.get(), static_cast<Stream&>(stream).handle()));
  }

 private:
  struct Step {
    Arguments arguments;
    std::size_t first_node;
    std::size_t end_node;
  };

  void build(std::span<const vl_launch> launches) {
    const Current current = scratch_.gpu().activate();
    executable_.reset();
    steps_.clear();
    graph_ = capture(scratch_.handle(), [&] {
      CUstreamCaptureStatus status{};
      CUgraph graph = nullptr;
      check(cuStreamGetCaptureInfo(scratch_.handle(), &status, nullptr, &graph, nullptr, nullptr, nullptr));
      for (const vl_launch& launch : launches) {
        kernel_of(launch).enqueue(scratch_, launch);
        steps_.push_back({Arguments(launch), steps_.empty() ? 0 : steps_.back().end_node, node_count(graph)});
      }
    });
    nodes_ = nodes_of(graph_.get());
    CUgraphExec executable = nullptr;
    check(cuGraphInstantiate(&executable, graph_.get(), 0));
    executable_.reset(executable);
  }

  // Fails where a launch now queues other work than it did.
  bool patch(std::span<const vl_launch> launches) {
    for (std::size_t i = 0; i < launches.size(); ++i) {
      Step& step = steps_[i];
      if (step.arguments.match(launches[i])) continue;
      if (!step.arguments.packs_like(launches[i])) return false;
      Patch patch(scratch_, executable_.get(),
                  std::span(nodes_).subspan(step.first_node, step.end_node - step.first_node));
      kernel_of(launches[i]).enqueue(patch, launches[i]);
      if (!patch.succeeded()) return false;
      step.arguments = Arguments(launches[i]);
    }
    return true;
  }

  Stream scratch_;  // Only ever captured.
  GraphHandle graph_{nullptr, cuGraphDestroy};
  ExecutableHandle executable_{nullptr, cuGraphExecDestroy};
  std::vector<CUgraphNode> nodes_;
  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<backend::Sequence> make_graph(Gpu& gpu, std::span<const vl_launch> launches) {
  return std::make_unique<Graph>(gpu, launches);
}

}  // namespace volute::cuda
