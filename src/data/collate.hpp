#pragma once

#include <volute/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace volute::data {

/// Stacks samples in host memory as they come, so that a batch is one upload for each name and queues no op.
class Collator {
 public:
  /// Begins a batch of `count` samples that are like this one. The memory of earlier batches is used again.
  void start(const TensorMap& example, std::int64_t count);
  /// Copies in a sample. `index` names it in errors.
  void place(std::int64_t row, const TensorMap& sample, std::int64_t index);
  [[nodiscard]] TensorMap upload(const Device& device) const;

 private:
  struct Column {
    Shape shape;
    DType dtype;
    Ints order;  ///< The example's axes from the outermost in memory, which the batch keeps.
    std::vector<std::byte> bytes;
  };

  std::map<std::string, Column> columns_;
  std::int64_t count_ = 0;
};

}  // namespace volute::data
