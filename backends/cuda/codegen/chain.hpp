// Turns the loops around a convolution into device code that its kernel calls. device/chain.cuh is the other side.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "codegen/program.hpp"
#include "kernel.hpp"
#include "loops/merger.hpp"

namespace volute::cuda {

/// The inputs and output of a matmul, convolution or pooling task, with or without loops around it.
class Chain {
 public:
  /// Whether the task's loops, if it has any, can be generated: their tensors line up with the op's, and `after` takes
  /// one pass and reduces only to one value for each channel.
  static bool accepts(const vl_task& task);

  Chain(Gpu& gpu, const vl_task& task);

  /// For Source::code. It defines `Operands`, `Input0`, `Input1` and `Output`.
  [[nodiscard]] const std::string& code() const { return code_; }
  /// The kernel's `Operands` argument.
  [[nodiscard]] Words operands(const vl_launch& launch) const { return operands_.bind(launch); }

  /// Whether `after` has reductions. The kernel then writes every one of `Output::Partial[rows][channels]`, for any
  /// number of rows that suits it (a few hundred at most is best).
  [[nodiscard]] bool reduces() const { return merger_.has_value(); }
  /// The room that those take, a multiple of 256 bytes. It is 0 without reductions.
  [[nodiscard]] std::size_t partial_bytes(int64_t rows) const;
  /// The shared memory that store_partials takes, for threads with so many channels each.
  [[nodiscard]] int scratch_bytes(int threads, int lanes) const { return threads * lanes * partial_size_; }
  /// Merges the rows in a fixed order and computes the per-channel results. It does nothing without reductions.
  void finish(Queue& queue, const vl_launch& launch, const void* partials, int64_t rows) const;

 private:
  void add_loop(const char* name, const vl_op& loop, const vl_tensor& tensor, int given, bool plain);

  OperandTable operands_;
  std::string code_;
  std::optional<Merger> merger_;
  int partial_size_ = 0;
};

}  // namespace volute::cuda
