#pragma once

#include <volute/backend.h>
#include <volute/device.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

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

  /// Returns once the source may be reused, which can be before the device has the data.
  void upload(vl_binding to, const void* from, std::size_t bytes);
  void download(void* to, vl_binding from, std::size_t bytes);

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
  /// Pinned memory that uploads pass through.
  struct Stage {
    void* memory = nullptr;
    std::shared_ptr<vl_event> emptied;
  };

  std::shared_ptr<vl_event> record(vl_stream* stream);
  std::shared_ptr<vl_stream> wrap(void* native);

  DeviceState& device_;
  vl_stream* handle_ = nullptr;
  std::recursive_mutex mutex_;
  std::array<Stage, 24> stages_;
  std::size_t stage_ = 0;
  std::size_t staged_bytes_ = 0;
};

}  // namespace volute::runtime
