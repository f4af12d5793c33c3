// The backends by name, each started on first use, and their devices.
#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/plugin.hpp"

namespace volute {
namespace {

const vl_host host{
    .log = [](vl_log_level level, const char* message) { log_line(static_cast<LogLevel>(level), "{}", message); },
    .cache_load =
        [](const char* key, void (*found)(void*, const void*, std::size_t), void* context) {
          if (const auto data = runtime::load_cached(key)) found(context, data->data(), data->size());
        },
    .cache_store = [](const char* key, const void* data,
                      std::size_t bytes) { runtime::store_cached(key, {static_cast<const char*>(data), bytes}); }};

void start(const vl_backend& table, BackendStatus& status) {
  std::int32_t count = 0;
  if (table.start(&host, &count) != VL_OK) fail("{}", table.last_error());
  require(count > 0, "it found no device");
  for (int index = 0; index < count; ++index) status.devices.emplace_back(*new runtime::DeviceState(table, index));
}

class Registry {
 public:
  Registry() {
    for (const auto& [name, path] : runtime::find_plugins()) backends_.emplace(name, BackendStatus{name, path, {}, {}});
  }

  void add(const vl_backend& table) {
    runtime::check_table(table);
    const std::scoped_lock lock(mutex_);
    require(!backends_.contains(table.name), "register_backend: there is a backend named \"{}\" already", table.name);
    BackendStatus status{table.name, {}, {}, {}};
    start(table, status);
    backends_.emplace(table.name, status);
  }

  // Loads the plugin on first use. A status never changes after that.
  const BackendStatus* find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = backends_.find(name);
    if (found == backends_.end()) return nullptr;
    BackendStatus& status = found->second;
    try {
      if (status.devices.empty() && status.failure.empty()) start(runtime::open_plugin(name, status.path), status);
    } catch (const Error& error) {
      status.failure = *error.what() != 0 ? error.what() : "it gave no reason";
      status.devices.clear();
      log_line(LogLevel::info, "the backend {} did not load: {}", name, status.failure);
    }
    return &status;
  }

  std::vector<std::string> names() {
    const std::scoped_lock lock(mutex_);
    return backends_ | std::views::keys | std::ranges::to<std::vector>();
  }

 private:
  std::mutex mutex_;
  std::map<std::string, BackendStatus> backends_;
};

Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

std::string known_backends() {
  std::string list;
  for (const std::string& name : registry().names()) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? "none was found beside libvolute or in VOLUTE_BACKEND_PATH" : "the backends are " + list;
}

}  // namespace

Device::Device(std::string_view name) {
  const std::size_t colon = std::min(name.find(':'), name.size());
  const BackendStatus* status = registry().find(std::string(name.substr(0, colon)));
  if (status == nullptr) fail("unknown device \"{}\": {}", name, known_backends());
  require(status->failure.empty(), "the device \"{}\" is not available: {}", name, status->failure);
  std::size_t index = 0;
  if (colon < name.size()) {
    const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), index);
    require(error == std::errc() && end == name.data() + name.size() && index < status->devices.size(),
            "unknown device \"{}\": the index must be a number from 0 to {}", name, status->devices.size() - 1);
  }
  state_ = &status->devices[index].state();
}

runtime::DeviceState& Device::default_state() {
  static runtime::DeviceState& state = []() -> runtime::DeviceState& {
    const BackendStatus* cpu = registry().find("cpu");
    if (cpu != nullptr && cpu->failure.empty()) return cpu->devices[0].state();
    if (cpu != nullptr)
      log_line(LogLevel::warning, "using the slow reference backend, as cpu failed: {}", cpu->failure);
    return Device("reference").state();
  }();
  return state;
}

std::vector<BackendStatus> backends() {
  std::vector<BackendStatus> result;
  for (const std::string& name : registry().names()) result.push_back(*registry().find(name));
  return result;
}

std::vector<Device> devices() {
  std::vector<Device> result;
  for (const BackendStatus& status : backends())
    result.insert(result.end(), status.devices.begin(), status.devices.end());
  std::ranges::stable_sort(result, std::greater(), [](const Device& device) { return device.state().info.priority; });
  return result;
}

Device best_device() {
  const std::vector<Device> all = devices();
  if (all.empty()) fail("no device works here: {}", known_backends());
  return all.front();
}

void register_backend(const vl_backend& table) { registry().add(table); }

}  // namespace volute
