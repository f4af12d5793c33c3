// Launches loops/batch.cu, whose list of items is a kernel parameter.
#include <algorithm>
#include <bit>

#include "families.hpp"
#include "loops/nest.hpp"

namespace volute::cuda {
namespace {

constexpr int64_t piece = 2048;
constexpr std::size_t max_parameter_words = 4000;

class Batch final : public Kernel {
 public:
  Batch(Gpu& gpu, const vl_task& task) {
    bool aligned = true;
    std::vector<int64_t> strides(tensors_of(task.ops[0]).size());
    for (const vl_op& op : std::span(task.ops, task.op_count)) {
      Item& item = items_.emplace_back();
      item.operands.add(op);
      item.length = op.outputs[0].shape[0];
      for (int k = 0; const vl_tensor& tensor : tensors_of(op)) {
        strides[k] |= k >= op.input_count ? 1 : tensor.strides[0];
        aligned &= tensor.aligned != 0 || tensor.strides[0] == 0 || tensor.slot == VL_NO_SLOT;
        ++k;
      }
    }
    item_words_ = items_[0].operands.words() + 2;
    capacity_ = std::min(std::bit_floor(max_parameter_words / item_words_),
                         std::bit_ceil(std::max<std::size_t>(items_.size(), 16)));
    Source source("loops/batch.cu");
    source.code(items_[0].operands.declaration())
        .code(generate(task.ops[0], "Program", {strides.begin(), strides.end()}))
        .constants("strides", strides)
        .constant("capacity", static_cast<int64_t>(capacity_))
        .constant("piece", piece)
        .constant("aligned", aligned);
    function_ = gpu.function(source, "batch");
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    for (std::size_t first = 0; first < items_.size(); first += capacity_) {
      const std::size_t count = std::min(capacity_, items_.size() - first);
      Words list;
      list.reserve(capacity_ * item_words_);
      int64_t blocks = 0;
      for (const Item& item : std::span(items_).subspan(first, count)) {
        const Words operands = item.operands.bind(launch);
        list.insert(list.end(), operands.begin(), operands.end());
        list.push_back(item.length);
        list.push_back(blocks);
        blocks += ceil_div(item.length, piece);
      }
      list.resize(capacity_ * item_words_);
      queue.launch(function_, {.blocks = {blocks}}, list, static_cast<int>(count));
    }
  }

 private:
  struct Item {
    OperandTable operands;
    int64_t length = 0;
  };

  std::vector<Item> items_;
  std::size_t item_words_;
  std::size_t capacity_;
  CUfunction function_;
};

}  // namespace

Candidates batch_candidates(Gpu& gpu, const vl_task& task) { return {candidate<Batch>("batch", gpu, task)}; }

}  // namespace volute::cuda
