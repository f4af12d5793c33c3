#pragma once

#include <volute/backend.h>

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/allocator.hpp"

namespace volute::runtime {

/// Moves bytes between the host and a device. Where the memory's last use is not the latest work on the device, the
/// copy takes a stream of its own, so a batch arrives while the step before it runs, and a loss leaves while its
/// backward pass does.
class Copier {
 public:
  explicit Copier(DeviceState& device) : device_(device) {}

  /// Returns once the source may be reused, which can be before the device has the data.
  void upload(Memory& to, const void* from, std::size_t bytes);
  void download(void* to, const Memory& from, std::size_t offset, std::size_t bytes);

 private:
  /// Pinned memory that uploads pass through.
  struct Stage {
    void* memory = nullptr;
    std::shared_ptr<vl_event> emptied;
  };

  /// Room in a stage for as many of the bytes as fit.
  std::span<std::byte> stage(std::size_t bytes);
  /// The copies' own stream, once it waits for the event.
  vl_stream* aside_after(vl_event& event);

  DeviceState& device_;
  std::mutex aside_mutex_;
  vl_stream* aside_ = nullptr;
  // Guarded by the main stream's lock:
  std::array<Stage, 24> stages_;
  std::size_t stage_ = 0;
  std::size_t staged_bytes_ = 0;
};

}  // namespace volute::runtime
