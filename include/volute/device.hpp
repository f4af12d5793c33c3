#pragma once

#include <volute/error.hpp>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

struct vl_backend;

namespace volute {

namespace runtime {
class DeviceState;
}

/// Where a tensor lives and its ops run.
class VOLUTE_API Device {
 public:
  /// The default device: "cpu", or "reference" where that plugin is missing.
  Device() = default;
  /// A backend's name, with an optional index: "cpu", "cuda", "cuda:1".
  explicit Device(std::string_view name);
  explicit Device(runtime::DeviceState& state) : state_(&state) {}  ///< For the runtime's own use.

  [[nodiscard]] const std::string& backend() const;
  [[nodiscard]] int index() const;  ///< Among its backend's devices.
  /// The hardware, and the versions of the backend's libraries.
  [[nodiscard]] std::string description() const;
  /// For the runtime's own use.
  [[nodiscard]] runtime::DeviceState& state() const { return state_ != nullptr ? *state_ : default_state(); }

  friend bool operator==(const Device& a, const Device& b) { return &a.state() == &b.state(); }

 private:
  static runtime::DeviceState& default_state();

  runtime::DeviceState* state_ = nullptr;
};

/// Such as "cpu" or "cuda:0".
[[nodiscard]] VOLUTE_API std::string to_string(const Device& device);
VOLUTE_API std::ostream& operator<<(std::ostream& out, const Device& device);

/// Every device that works here, the fastest kind first.
[[nodiscard]] VOLUTE_API std::vector<Device> devices();
/// The first of devices().
[[nodiscard]] VOLUTE_API Device best_device();

/// A plugin that was found, and how loading it went.
struct BackendStatus {
  std::string name;
  std::string path;     ///< Empty if the program registered it.
  std::string failure;  ///< Empty if it loaded.
  std::vector<Device> devices;
};

/// Loads every plugin beside libvolute and in the folders of VOLUTE_BACKEND_PATH.
[[nodiscard]] VOLUTE_API std::vector<BackendStatus> backends();
/// Adds a backend that is linked into the program. The table must last as long as the process.
VOLUTE_API void register_backend(const vl_backend& table);

/// A device's memory, with temporaries and workspaces included.
struct MemoryStats {
  std::size_t used_bytes = 0;
  std::size_t peak_bytes = 0;    ///< The highest used_bytes since the last reset.
  std::size_t cached_bytes = 0;  ///< Free, and kept for reuse.
};

[[nodiscard]] VOLUTE_API MemoryStats memory_stats(const Device& device);
VOLUTE_API void reset_peak_memory(const Device& device);
/// Gives cached memory and the room for temporaries back to the system.
VOLUTE_API void release_cached_memory(const Device& device);
/// Makes allocations that would take the device past this many bytes throw OutOfMemory.
VOLUTE_API void set_memory_limit(const Device& device, std::size_t bytes);

/// What a device has been asked to do since the process started.
struct WorkStats {
  std::int64_t records = 0;        ///< Primitive ops that were queued.
  std::int64_t lowered_ops = 0;    ///< Ops that the backend declined, and that were rewritten as ops it has.
  std::int64_t fallback_ops = 0;   ///< Ops that the backend declined, and that ran on the default device.
  std::int64_t kernels = 0;        ///< Launches, each of one op or fused group.
  std::int64_t plans_built = 0;    ///< Flushes that found no cached plan.
  std::int64_t replays = 0;        ///< Flushes that ran as one captured graph.
  std::int64_t tuned_kernels = 0;  ///< Tasks whose algorithms were timed.
};

[[nodiscard]] VOLUTE_API WorkStats work_stats(const Device& device);

}  // namespace volute
