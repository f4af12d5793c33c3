#pragma once

#include <volute/backend.h>
#include <volute/device.hpp>

#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/allocator.hpp"

namespace volute::runtime {

/// The one line of work that all threads share on a device. On a host device, work has finished when its call returns,
/// so there is nothing to wait for or to lock.
class Stream {
 public:
  explicit Stream(DeviceState& device);

  /// Hold it around the next three, so that a plan's launches stay together.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock();
  void run(const vl_launch& launch);
  /// Null if the backend cannot replay them.
  std::shared_ptr<vl_sequence> capture(std::span<const vl_launch> launches);
  void replay(vl_sequence& sequence, std::span<const vl_launch> launches);

  [[nodiscard]] vl_stream* handle() const { return handle_; }
  /// An event that happens when the work so far is done.
  std::shared_ptr<vl_event> record() { return record(handle_); }
  /// Lets a copy wait for just the work so far, and not for what is launched later.
  void add_fence();
  /// The earliest fence from a position on. It is null unless there is one with work behind it.
  std::shared_ptr<vl_event> fence_after(Position position);
  /// Makes later work here wait for the work so far on another stream.
  void join(vl_stream* other);

  /// Waits for the work so far.
  void wait();
  /// For destructors. A device that has failed has stopped using its memory.
  void wait_quietly() noexcept;
  /// Makes later work here wait for the work so far on a caller's stream, if there is one.
  void follow(void* native);
  /// Makes a caller's stream wait for the work so far, or the host if there is no stream.
  void lead(void* native);

  /// A point in time on the device.
  struct Mark {
    std::shared_ptr<vl_event> event;
    double host_seconds = 0;
  };
  Mark mark();
  /// Waits until `end` has come.
  double seconds_between(const Mark& start, const Mark& end);

 private:
  struct Fence {
    Position position;
    std::shared_ptr<vl_event> event;
  };

  std::shared_ptr<vl_event> record(vl_stream* stream);
  std::shared_ptr<vl_stream> wrap(void* native);

  DeviceState& device_;
  vl_stream* handle_ = nullptr;
  std::recursive_mutex mutex_;
  std::deque<Fence> fences_;  ///< The latest few.
};

}  // namespace volute::runtime
