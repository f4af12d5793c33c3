// A device's one command queue. All of its streams share it, so their work runs in the order of its arrival.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "graph.hpp"

namespace volute::metal {

/// An MPSNDArray of one axis over part of a buffer.
Id array_at(vl_binding place, vl_dtype dtype, int64_t count);
/// Encodes a copy of such an array.
void copy(Id commands, Id array, vl_dtype dtype, vl_binding to);

/// Callers have a Pool.
class Queue {
 public:
  explicit Queue(Id device) : device_(device), queue_(api::new_queue(device)) {}

  [[nodiscard]] Id device() const { return device_; }
  /// Memory that the host shares. Commands that use it keep it alive.
  [[nodiscard]] Id buffer(std::size_t bytes) const;

  /// Lets `work` add to the open MPSCommandBuffer, and waits for nothing.
  void encode(const std::function<void(Id commands)>& work);
  /// Starts all work so far. Returns the last command buffer, or nil if there never was one.
  Retained commit();
  /// Waits for such a buffer, and throws if any so far has failed.
  void wait(Id commands);

 private:
  void commit_open();
  void track_root();
  void check_finished();

  Retained device_;
  Retained queue_;
  std::mutex mutex_;
  Retained open_;
  int encoded_ = 0;
  Retained last_;
  std::deque<Retained> unchecked_;
};

}  // namespace volute::metal
