// The process-wide switches of runtime.hpp, and the state that each thread keeps for itself.
#pragma once

#include <volute/dtype.hpp>
#include <volute/tensor.hpp>

#include <atomic>
#include <cstdint>
#include <optional>

namespace volute::runtime {

struct Settings {
  Settings();

  std::atomic<bool> eager;
  std::atomic<bool> deterministic = false;
  std::atomic<bool> allow_tf32 = false;
  std::atomic<bool> allow_fallback = true;
  std::atomic<bool> frozen = false;
  std::atomic<int> threads = 0;
  std::atomic<int> forced_algorithm = -1;
  std::atomic<int> most_algorithms = 0;
  /// Every tensor gets an allocation of its exact size, so that sanitizers see overruns.
  const bool debug_memory;

  /// Covers every switch that plans and kernels depend on.
  [[nodiscard]] std::uint64_t fingerprint() const;
  /// Whether algorithms are chosen by measurement.
  [[nodiscard]] bool tunes() const { return !deterministic && forced_algorithm < 0; }
};

inline Settings& settings() {
  static Settings instance;
  return instance;
}

class Queue;
class RandomTape;

/// It has no destructor, so tensors still work while a thread or the process is ending.
struct ThreadState {
  bool grad_enabled = true;
  bool in_backward = false;
  bool updates_enabled = true;
  std::optional<DType> autocast;
  const Tensor* update_condition = nullptr;
  RandomTape* random_tape = nullptr;
  /// Goes up as each backward pass starts and ends. Fusion does not move work from one phase to another.
  int phase = 0;
  int module_depth = 0;
  /// Flushes whose plans had yet to be tuned or captured.
  std::int64_t unsettled_flushes = 0;
  Queue* queues = nullptr;  ///< A linked list, with one for each device used.
};

inline ThreadState& this_thread() {
  thread_local constinit ThreadState state;
  return state;
}

/// Gives a variable another value for a scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value) : variable_(variable), outer_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = outer_; }

 private:
  T& variable_;
  T outer_;
};

}  // namespace volute::runtime
