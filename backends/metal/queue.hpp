// A device's one command queue. All of its streams share it, so their work runs in the order of its arrival.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "graph.hpp"

namespace volute::metal {

/// An MPSNDArray of one axis over part of a buffer.
Id array_at(vl_binding place, vl_dtype dtype, int64_t count);
/// Encodes a copy of such an array.
void copy(Id commands, Id array, vl_dtype dtype, vl_binding to);

/// A command buffer that has been handed out.
struct Batch {
  Retained commands;
  double busy_seconds = 0;  ///< How long the GPU had worked for the queue when it ended. Valid after a wait.
};

/// Callers have a Pool.
class Queue {
 public:
  explicit Queue(Id device) : device_(device), queue_(api::new_queue(device)) {}

  [[nodiscard]] Id device() const { return device_; }
  /// Memory that the host shares. Commands that use it keep it alive.
  [[nodiscard]] Id buffer(std::size_t bytes) const;

  /// Lets `work` add to the open MPSCommandBuffer, and waits for nothing.
  void encode(const std::function<void(Id commands)>& work);
  /// Starts all work so far. Returns the last batch, whose commands are nil if there never were any.
  std::shared_ptr<const Batch> commit();
  /// Waits for a batch and those before it, and throws if any has ever failed.
  void wait(const Batch& batch);

 private:
  void commit_open();
  void track_root();
  void check_finished();

  Retained device_;
  Retained queue_;
  std::mutex mutex_;
  Retained open_;
  int encoded_ = 0;
  std::shared_ptr<Batch> last_ = std::make_shared<Batch>();
  std::deque<std::shared_ptr<Batch>> unchecked_;
  double busy_seconds_ = 0;
  std::optional<std::string> failure_;  // It stays, since any buffer may hold what the failed work left.
};

}  // namespace volute::metal
