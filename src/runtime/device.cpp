#include <ostream>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"

namespace volute {
namespace runtime {

DeviceState::DeviceState(const vl_backend& backend, int device_index)
    : api(backend), name(backend.name), index(device_index) {
  if (api.open(index, &handle, &info) != VL_OK) fail("{}", api.last_error());
  require(is_host() || (api.allocate && api.release && api.allocate_pinned && api.upload && api.download &&
                        api.create_stream && api.record_event && api.host_wait && api.destroy_event),
          "its device is not the host, and its table lacks memory, copies, streams or events");
}

Stream& DeviceState::stream() {
  const std::scoped_lock lock(stream_mutex_);
  return stream_ ? *stream_ : stream_.emplace(*this);
}

void DeviceState::refuse(vl_status status) {
  if (status == VL_OUT_OF_MEMORY) throw OutOfMemory(text("{} is out of memory: {}", Device(*this), api.last_error()));
  fail("{}: {}", Device(*this), api.last_error());
}

}  // namespace runtime

const std::string& Device::backend() const { return state().name; }
int Device::index() const { return state().index; }
std::string Device::description() const { return state().info.description; }

std::string to_string(const Device& device) {
  const bool only_one = device.state().is_host() && device.index() == 0;
  return only_one ? device.backend() : text("{}:{}", device.backend(), device.index());
}

std::ostream& operator<<(std::ostream& out, const Device& device) { return out << to_string(device); }

MemoryStats memory_stats(const Device& device) { return device.state().allocator.stats(); }
void reset_peak_memory(const Device& device) { device.state().allocator.reset_peak(); }
void set_memory_limit(const Device& device, std::size_t bytes) { device.state().allocator.set_limit(bytes); }

void release_cached_memory(const Device& device) {
  flush();
  device.state().allocator.release_cached();
}

WorkStats work_stats(const Device& device) {
  const auto& [records, lowered, fallback, kernels, plans, replays, tuned] = device.state().counts;
  return {records, lowered, fallback, kernels, plans, replays, tuned};
}

}  // namespace volute
