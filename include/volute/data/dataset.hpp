#pragma once

#include <volute/data/random.hpp>
#include <volute/tensor.hpp>

#include <cstdint>

namespace volute::data {

/// Numbered samples, each a set of named tensors.
class VOLUTE_API Dataset {
 public:
  virtual ~Dataset() = default;

  /// The number of samples.
  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// Several threads call this at once. Take all randomness from `random`, and a run will repeat and resume exactly.
  [[nodiscard]] virtual TensorMap get(std::int64_t index, Random& random) const = 0;
};

/// Tensors whose first axis numbers the samples.
class VOLUTE_API TensorDataset : public Dataset {
 public:
  explicit TensorDataset(TensorMap tensors);

  [[nodiscard]] std::int64_t size() const override { return tensors_.begin()->second.size(0); }
  [[nodiscard]] TensorMap get(std::int64_t index, Random& random) const override;

 private:
  TensorMap tensors_;
};

}  // namespace volute::data
