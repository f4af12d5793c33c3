// Where a product's operands come from and its result goes to, as blocks of f32. The loops of a chain run here, while
// a block is in cache.
#pragma once

#include <optional>

#include "loops/program.hpp"
#include "simd/prefetcher.hpp"

namespace volute::cpu {

/// A dense tensor as [batch, pixels, channels].
struct Dense {
  int64_t batch;
  int64_t pixels;
  int64_t channels;
};

/// Some channels of evenly spaced pixels, which are counted through the whole batch.
struct Block {
  int64_t pixel;
  int64_t count;
  Range channels;
  int64_t step = 1;
};

/// Whether a loop's tensors line up with the dense one, so that it can be part of a chain.
bool can_chain(const vl_op& loop, Dense dense);

/// An operand or result of an op, with the loop that makes or takes it, if there is one.
class Link {
 public:
  Link(const vl_tensor& tensor, const vl_op* loop, Dense dense, bool is_result);

  /// A rough cost of the whole tensor.
  [[nodiscard]] double cycles() const;
  /// And of merging one part's sums.
  [[nodiscard]] double merging_cycles() const;
  /// Whether kernels may use the memory as it is.
  [[nodiscard]] bool is_plain() const { return !program_ && tensor_.dtype == VL_F32; }
  /// That memory, or null.
  [[nodiscard]] float* plain(const vl_launch& launch) const;
  [[nodiscard]] int64_t channels() const { return dense_.channels; }
  [[nodiscard]] bool has_loop() const { return program_.has_value(); }

 private:
  friend class Cursor;
  friend class Results;

  vl_tensor tensor_;
  Dense dense_;
  Mover mover_;
  std::optional<Program> program_;
  int inner_port_ = 0;  // The loop's port for the kernel's block.
  bool by_sample_ = false;
};

/// What the threads that write a result share.
class Results {
 public:
  Results(const Link& link, const vl_launch& launch, const Team& team);

  /// Call it when all blocks are written.
  void finish() const;

 private:
  friend class Cursor;

  const Link& link_;
  const vl_launch& launch_;
  std::optional<Tallies> tallies_;
};

/// One thread's way to a link.
class Cursor {
 public:
  Cursor(const Link& operand, const vl_launch& launch);
  Cursor(const Results& results, int part);

  /// Rows of the f32 side are `stride` apart.
  void read(const Block& block, float* to, int64_t stride);
  /// A channel must always come in the same range.
  void write(const Block& block, const float* from, int64_t stride);

  /// Lists the memory that reading or writing the block will touch.
  void foresee(const Block& block, Prefetcher& prefetcher) const;

 private:
  [[nodiscard]] View stored(const Block& block) const;
  void run_loop(const Block& block, float* inner, int64_t stride);

  const Link& link_;
  void* memory_;
  std::optional<Machine> machine_;
  Views views_;
  const Tallies* tallies_ = nullptr;
  int part_ = 0;
};

}  // namespace volute::cpu
