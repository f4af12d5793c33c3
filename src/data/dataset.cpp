#include <volute/data/dataset.hpp>

#include "core/fail.hpp"

namespace volute::data {

TensorDataset::TensorDataset(TensorMap tensors) : tensors_(std::move(tensors)) {
  require(!tensors_.empty(), "TensorDataset: it needs a tensor");
  const auto& [first_name, first] = *tensors_.begin();
  for (auto& [name, tensor] : tensors_) {
    require(tensor.rank() > 0, "TensorDataset: '{}' has no axis", name);
    require(tensor.size(0) == first.size(0), "TensorDataset: '{}' has {} samples, and '{}' has {}", first_name,
            first.size(0), name, tensor.size(0));
    tensor = tensor.detach();
  }
}

TensorMap TensorDataset::get(std::int64_t index, Random& /*random*/) const {
  TensorMap sample;
  for (const auto& [name, tensor] : tensors_) sample.emplace(name, tensor[index]);
  return sample;
}

}  // namespace volute::data
