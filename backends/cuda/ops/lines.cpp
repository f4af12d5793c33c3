// Launches ops/lines.cu.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "families.hpp"
#include "loops/nest.hpp"

namespace volute::cuda {
namespace {

Words argument(const vl_tensor& tensor, const std::byte* data) {
  Words words{reinterpret_cast<std::uintptr_t>(data)};
  words.insert(words.end(), tensor.shape, tensor.shape + tensor.rank);
  words.insert(words.end(), tensor.strides, tensor.strides + tensor.rank);
  return words;
}

Words argument(const vl_tensor& tensor, const vl_launch& launch) {
  return argument(tensor, address(launch, tensor.slot));
}

Grid thread_for_each(int64_t count) { return {.blocks = {ceil_div(count, 256)}}; }

Source source(const char* section, const vl_tensor& x, int axis) {
  return Source("ops/lines.cu")
      .code(fmt::format("#define {} 1", section))
      .type("T", x.dtype)
      .constant("rank", x.rank)
      .constant("axis", axis);
}

class Gather final : public Kernel {
 public:
  Gather(Gpu& gpu, const vl_task& task)
      : x_(task.ops[0].inputs[0]), index_(task.ops[0].inputs[1]), y_(task.ops[0].outputs[0]) {
    // Neighbours that share an index move as one.
    const int inner = x_.rank - 1;
    const bool shared = task.ops[0].axis != inner && index_.strides[inner] == 0;
    int lanes = shared ? static_cast<int>(16 / backend::size_of(x_.dtype)) : 1;
    while (lanes > 1 && !(packs(x_, lanes) && packs(y_, lanes))) lanes /= 2;
    for (vl_tensor* tensor : {&x_, &y_}) {
      tensor->shape[inner] /= lanes;
      for (int64_t& stride : std::span(tensor->strides, inner)) stride /= lanes;
    }
    function_ = gpu.function(source("GATHER", x_, task.ops[0].axis).constant("lanes", lanes), "gather");
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    queue.launch(function_, thread_for_each(backend::element_count(y_)), argument(x_, launch), argument(index_, launch),
                 argument(y_, launch));
  }

 private:
  vl_tensor x_, index_, y_;
  CUfunction function_;
};

class Cumsum final : public Kernel {
 public:
  Cumsum(Gpu& gpu, const vl_task& task)
      : x_(task.ops[0].inputs[0]),
        y_(task.ops[0].outputs[0]),
        lines_(count_along(x_, ~(1U << task.ops[0].axis))),
        width_(static_cast<int>(std::bit_floor<std::uint64_t>(
            std::clamp<int64_t>(std::min(x_.shape[task.ops[0].axis] / 8, (1 << 17) / lines_), 1, 256)))),
        function_(gpu.function(source("CUMSUM", x_, task.ops[0].axis), "cumsum")) {}

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    queue.launch(function_, thread_for_each(lines_ * width_), argument(x_, launch), argument(y_, launch), width_);
  }

 private:
  vl_tensor x_, y_;
  int64_t lines_;
  int width_;
  CUfunction function_;
};

// Sorts the lines of a tensor, back and forth between two halves of the workspace.
class Sorter {
 public:
  Sorter(Gpu& gpu, const vl_tensor& keys, int axis, bool descending)
      : keys_(keys),
        order_(keys),
        axis_(axis),
        function_(gpu.function(source("SORT", keys, axis).constant("descending", descending), "merge_runs")) {
    int64_t stride = 1;
    for (int d = keys.rank - 1; d >= 0; stride *= keys.shape[d--]) order_.strides[d] = keys.shape[d] == 1 ? 0 : stride;
  }

  [[nodiscard]] std::size_t order_bytes() const { return round_up(backend::element_count(keys_) * 8, 256); }

  // Returns the argument that holds the order: `result`, unless that is empty.
  Words enqueue(Queue& queue, const vl_launch& launch, const Words& result) const {
    std::byte* workspace = backend::address(launch.workspace);
    Words from = argument(order_, workspace);
    Words to = argument(order_, workspace + order_bytes());
    for (int64_t run = 1;; std::swap(from, to)) {
      const int ways = run == 1 ? 128 : 8;
      const bool last = run * ways >= keys_.shape[axis_];
      if (last && !result.empty()) to = result;
      queue.launch(function_, thread_for_each(backend::element_count(keys_)), argument(keys_, launch), from, to, run,
                   ways);
      if (last) return to;
      run *= ways;
    }
  }

 private:
  vl_tensor keys_, order_;
  int axis_;
  CUfunction function_;
};

class Argsort final : public Kernel {
 public:
  Argsort(Gpu& gpu, const vl_task& task)
      : sorter_(gpu, task.ops[0].inputs[0], task.ops[0].axis, task.ops[0].descending != 0), y_(task.ops[0].outputs[0]) {
    info.workspace_bytes = 2 * sorter_.order_bytes();
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    sorter_.enqueue(queue, launch, argument(y_, launch));
  }

 private:
  Sorter sorter_;
  vl_tensor y_;
};

class ScatterAdd final : public Kernel {
 public:
  ScatterAdd(Gpu& gpu, const vl_task& task)
      : x_(task.ops[0].inputs[0]),
        index_(task.ops[0].inputs[1]),
        y_(task.ops[0].outputs[0]),
        function_(gpu.function(source("SCATTER_ADD", x_, task.ops[0].axis), "scatter_add")) {
    const int axis = task.ops[0].axis;
    if (x_.shape[axis] == 1) return;
    vl_tensor distinct = index_;
    for (int d = 0; d < distinct.rank; ++d)
      distinct.shape[d] = d != axis && distinct.strides[d] == 0 ? 1 : distinct.shape[d];
    info.workspace_bytes = 2 * sorter_.emplace(gpu, distinct, axis, false).order_bytes();
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    const Words index = argument(index_, launch);
    const Words order = sorter_ ? sorter_->enqueue(queue, launch, {}) : index;
    queue.launch(function_, thread_for_each(backend::element_count(x_)), argument(x_, launch), index, order,
                 argument(y_, launch));
  }

 private:
  vl_tensor x_, index_, y_;
  CUfunction function_;
  std::optional<Sorter> sorter_;
};

}  // namespace

Candidates line_candidates(Gpu& gpu, const vl_task& task) {
  switch (task.ops[0].kind) {
    case VL_GATHER:
      return {candidate<Gather>("gather", gpu, task)};
    case VL_SCATTER_ADD:
      return {candidate<ScatterAdd>("scatter-add", gpu, task)};
    case VL_CUMSUM:
      return {candidate<Cumsum>("cumsum", gpu, task)};
    default:
      return {candidate<Argsort>("argsort", gpu, task)};
  }
}

}  // namespace volute::cuda
