#include "data/collate.hpp"

#include "core/fail.hpp"
#include "runtime/record.hpp"

namespace volute::data {

void Collator::start(const TensorMap& example, std::int64_t count) {
  count_ = count;
  std::erase_if(columns_, [&](const auto& column) { return !example.contains(column.first); });
  for (const auto& [name, tensor] : example) {
    Column& column = columns_[name];
    column.shape = tensor.shape();
    column.dtype = tensor.dtype();
    column.order = memory_order(runtime::layout_of(tensor));
    column.bytes.resize(count * tensor.numel() * size_of(tensor.dtype()));
  }
}

void Collator::place(std::int64_t row, const TensorMap& sample, std::int64_t index) {
  require(sample.size() == columns_.size(), "Loader: sample {} has {} tensors, and the first of its batch has {}",
          index, sample.size(), columns_.size());
  for (auto& [name, column] : columns_) {
    require(sample.contains(name), "Loader: sample {} lacks '{}'", index, name);
    const Tensor& tensor = sample.at(name);
    require(tensor.shape() == column.shape && tensor.dtype() == column.dtype,
            "Loader: '{}' is {} {} in sample {}, and {} {} in the first of its batch", name, tensor.dtype(),
            tensor.shape(), index, column.dtype, column.shape);
    runtime::view(tensor, permuted(runtime::layout_of(tensor), column.order))
        .read(column.bytes.data() + row * (column.bytes.size() / count_), column.dtype);
  }
}

TensorMap Collator::upload(const Device& device) const {
  TensorMap batch;
  for (const auto& [name, column] : columns_) {
    Shape stored{count_};
    Ints axes = Ints::filled(column.order.size() + 1, 0);
    for (const std::int64_t axis : column.order) {
      axes[axis + 1] = stored.size();
      stored.push_back(column.shape[axis]);
    }
    batch.emplace(name, runtime::upload(column.bytes.data(), stored, column.dtype, device).permute(axes));
  }
  return batch;
}

}  // namespace volute::data
