// Work on several threads, and each thread's temporary memory.
#pragma once

#include <volute/backend.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace volute::cpu {

using std::int64_t;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/// The size of equal pieces of `total` that are multiples of `unit`, and at most about `most`.
constexpr int64_t even_piece(int64_t total, int64_t most, int64_t unit = 1) {
  return round_up(divide_up(total, divide_up(total, most)), unit);
}

struct Range {
  int64_t begin;
  int64_t end;

  [[nodiscard]] int64_t size() const { return end - begin; }
};

/// Piece number `index` of `total`, cut into pieces of `size`.
constexpr Range piece(int64_t index, int64_t size, int64_t total) {
  return {index * size, (index + 1) * size < total ? (index + 1) * size : total};
}

/// One of `parts` nearly equal shares of `total`.
constexpr Range share(int64_t part, int64_t parts, int64_t total) {
  return {total * part / parts, total * (part + 1) / parts};
}

/// How many threads a task may use: its own limit, or else what affinity and the container allow.
int thread_limit(const vl_task& task);

/// How work is spread. Each member's share is cut into parts, and one who is done takes the last parts of the others,
/// as cores differ in speed. The cuts are fixed when a kernel is prepared, so sums keep their order whoever does them.
class Team {
 public:
  /// `cycles` is a rough cost of the work on one core, and `merging` that of adding one part's sums to the others.
  /// Small work stays on the calling thread.
  Team(const vl_task& task, double cycles, double merging = 0);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int parts() const { return size_ * cuts_; }

  /// Calls work(part, range) for each part that has some of the `jobs`, and passes on what it throws.
  template <class Work>
  void split(int64_t jobs, const Work& work) const {
    if (size_ == 1 || jobs == 1) return work(0, Range{0, jobs});
    const auto run = [&](int part) {
      if (const Range range = range_of(part, jobs); range.size() > 0) work(part, range);
    };
    fork(std::cref(run));
  }

 private:
  [[nodiscard]] Range range_of(int part, int64_t jobs) const;
  void fork(const std::function<void(int)>& run) const;

  int size_;
  int cuts_ = 1;
  int threads_;
};

/// Memory from a stack that each thread keeps. It is aligned to 64 bytes, and holds anything at first.
class Scratch {
 public:
  explicit Scratch(int64_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  template <class T = float>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(memory_);
  }

 private:
  void* memory_;
  std::size_t depth_;
};

/// Scratch that is counted in floats.
struct Floats : Scratch {
  explicit Floats(int64_t count) : Scratch(count * int64_t{sizeof(float)}) {}
  [[nodiscard]] float* data() const { return as<float>(); }
};

}  // namespace volute::cpu
