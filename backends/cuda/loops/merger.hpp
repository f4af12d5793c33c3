// The end of a one-pass reduce whose rows were shared among several blocks.
#pragma once

#include <cstddef>

#include "loops/nest.hpp"

namespace volute::cuda {

class Merger {
 public:
  Merger(Gpu& gpu, const vl_op& reduce);

  /// The room for partials[splits][rows], a multiple of 256 bytes.
  [[nodiscard]] std::size_t bytes(int64_t splits) const;
  /// Merges them in a fixed order, and stores the outputs that have one value for each row.
  void enqueue(Queue& queue, const vl_launch& launch, const void* partials, int64_t splits) const;

 private:
  Nest nest_;
  int partial_size_;
  CUfunction function_;
};

}  // namespace volute::cuda
