#pragma once

#include <volute/backend.h>
#include <volute/device.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "core/lru.hpp"
#include "runtime/allocator.hpp"
#include "runtime/copier.hpp"
#include "runtime/stream.hpp"

namespace volute::runtime {

struct Kernel;
struct Plan;

/// An open device. It is never destroyed, so tensors may live until the process ends.
class DeviceState {
 public:
  DeviceState(const vl_backend& backend, int device_index);

  [[nodiscard]] bool is_host() const { return info.is_host != 0; }
  /// Throws the backend's last error, unless the status is VL_OK.
  void check(vl_status status) {
    if (status != VL_OK) refuse(status);
  }
  /// Made on first use, so that listing devices starts none.
  Stream& stream();

  const vl_backend& api;
  const std::string name;
  const int index;
  vl_device* handle = nullptr;
  vl_device_info info{};

  std::atomic<Position> position = 0;  ///< Of its stream.
  Allocator allocator{*this};
  Copier copier{*this};
  Lru<const Kernel> kernels{4096};
  Lru<Plan> plans{16384};  ///< Weighed in kernels.
  Lru<const bool> supported{4096};
  std::array<std::atomic<bool>, VL_RESAMPLE + 1> has_fallen_back{};  ///< By op kind.

  /// The fields of WorkStats.
  struct {
    std::atomic<std::int64_t> records, lowered_ops, fallback_ops, kernels, plans_built, replays, tuned_kernels;
  } counts;

 private:
  [[noreturn]] void refuse(vl_status status);

  std::mutex stream_mutex_;
  std::optional<Stream> stream_;
};

}  // namespace volute::runtime
