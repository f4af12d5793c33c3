#include "kernel.hpp"

#include <algorithm>

namespace volute::metal {
namespace {

// From these sizes on, MPSGraph's convolutions are known to give wrong results.
constexpr int64_t faulty_filter_side = 256;
constexpr int64_t faulty_batch = 65536;
constexpr int64_t faulty_side = 65537;  // Channels count as one.

bool is_trusted(const vl_conv& conv) {
  const vl_window& window = conv.window;
  const int64_t side =
      std::max({std::ranges::max(window.input), std::ranges::max(window.output), conv.in_channels, conv.out_channels});
  return std::ranges::max(window.kernel) < faulty_filter_side && conv.batch < faulty_batch && side < faulty_side;
}

void add_op(Graph& graph, const vl_op& op) {
  if (op.kind == VL_MAP || op.kind == VL_REDUCE) return add_program(graph, op);
  if (op.kind == VL_MATMUL) return add_matmul(graph, op);
  if (backend::is_conv(op.kind)) return add_conv(graph, op);
  if (op.kind == VL_POOL || op.kind == VL_POOL_GRAD) return add_pool(graph, op);
  add_lines(graph, op);
}

std::vector<Port> in_order(Id tensors, const std::vector<Port>& ports) {
  std::vector<Port> ordered;
  for (api::UInt i = 0; i < api::count(tensors); ++i) {
    const auto port = std::ranges::find(ports, api::object_at(tensors, i), &Port::tensor);
    if (port == ports.end()) throw std::runtime_error("the executable names a tensor that its graph lacks");
    ordered.push_back(*port);
  }
  return ordered;
}

vl_binding start_of(const Span& span, const vl_launch& launch) {
  const vl_binding& binding = launch.bindings[span.slot];
  return {binding.buffer, binding.offset + span.first * backend::size_of(span.dtype)};
}

bool overlap(const Port& a, const Port& b, const vl_launch& launch) {
  if (&a == &b || b.kind == Port::Kind::scalar) return false;
  const vl_binding x = start_of(a.span, launch);
  const vl_binding y = start_of(b.span, launch);
  return x.buffer == y.buffer && x.offset < y.offset + b.span.bytes() && y.offset < x.offset + a.span.bytes();
}

std::size_t room_for(const Span& span) { return (span.bytes() + 255) / 256 * 256; }

}  // namespace

bool Kernel::takes(const vl_task& task) {
  if (task.op_count > 1 || backend::is_chain(task)) return false;
  const vl_op& op = task.ops[0];
  if (backend::is_conv(op.kind)) return is_trusted(op.conv);
  if (op.kind != VL_SCATTER_ADD) return true;
  // A scatter adds atomically: in 32 bits, and in an order that matters where several floats may meet.
  const vl_tensor& x = op.inputs[0];
  const bool order_matters = backend::is_floating(x.dtype) && x.shape[op.axis] > 1;
  return x.dtype != VL_I64 && (task.deterministic == 0 || !order_matters);
}

Kernel::Kernel(Queue& queue, const vl_op& op)
    : queue_(queue), may_overwrite_inputs_(op.kind == VL_MAP || op.kind == VL_REDUCE || op.kind >= VL_GATHER) {
  const Pool pool;
  Graph graph;
  add_op(graph, op);
  executable_ = graph.compile(queue.device());
  // With no feeds the list may be nil.
  if (!graph.feeds.empty()) feeds_ = in_order(api::feed_tensors(executable_), graph.feeds);
  results_ = in_order(api::target_tensors(executable_), graph.results);
  for (const Port& result : results_) info.workspace_bytes += may_overwrite_inputs_ ? room_for(result.span) : 0;
}

void Kernel::run(backend::Stream* /*stream*/, const vl_launch& launch) const {
  const Pool pool;
  queue_.encode([&](Id commands) { encode(commands, launch); });
}

Id Kernel::feed(Id commands, const Port& port, const vl_launch& launch) const {
  const Span& span = port.span;
  if (port.kind == Port::Kind::scalar) {
    const vl_scalar value = launch.scalars[span.slot];
    Id buffer = queue_.buffer(sizeof value);
    if (span.dtype == VL_F32) {
      *static_cast<float*>(api::contents(buffer)) = static_cast<float>(value.f);
    } else {
      *static_cast<int64_t*>(api::contents(buffer)) = value.i;
    }
    return array_at({buffer, 0}, span.dtype, 1);
  }
  const vl_binding start = start_of(span, launch);
  Id array = array_at(start, span.dtype, span.count);
  if (port.kind != Port::Kind::filter || start.offset == 0) return array;
  // A convolution misreads weights that do not start their buffer.
  const vl_binding own{queue_.buffer(span.bytes()), 0};
  copy(commands, array, span.dtype, own);
  return array_at(own, span.dtype, span.count);
}

void Kernel::encode(Id commands, const vl_launch& launch) const {
  std::vector<Id> inputs(feeds_.size());
  std::ranges::transform(feeds_, inputs.begin(),
                         [&](const Port& port) { return api::tensor_data(feed(commands, port, launch)); });

  // MPSGraph may write a result before it has read every feed, so one that overlaps a feed waits in the workspace.
  std::vector<Id> outputs;
  std::vector<std::pair<Id, Span>> staged;
  vl_binding spare = launch.workspace;
  for (const Port& port : results_) {
    const auto overlaps = [&](const Port& other) { return overlap(port, other, launch); };
    if (std::ranges::any_of(results_, overlaps)) throw std::runtime_error("two results of one op interleave in memory");
    const bool waits = may_overwrite_inputs_ && std::ranges::any_of(feeds_, overlaps);
    Id array = array_at(waits ? spare : start_of(port.span, launch), port.span.dtype, port.span.count);
    outputs.push_back(api::tensor_data(array));
    if (waits) staged.emplace_back(array, port.span);
    spare.offset += room_for(port.span);
  }
  api::encode(executable_, commands, list(inputs), list(outputs), nullptr);
  for (const auto& [array, span] : staged) copy(commands, array, span.dtype, start_of(span, launch));
}

}  // namespace volute::metal
