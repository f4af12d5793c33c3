// The entry point. The core keeps devices, buffers and kernels until the process ends, so this notes what it holds.
// At the end it gives those back to the backend, and any object that is still alive then has been leaked.
#include <volute/backend/plugin.hpp>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "objects.hpp"

// The backend's own volute_backend(), renamed by the build.
extern "C" const vl_backend* unaudited_backend();

namespace stand_in {
namespace {

const vl_backend& backend() { return *unaudited_backend(); }

struct Ledger {
  std::mutex mutex;
  vl_device* device = nullptr;
  std::map<void*, void (*)(void*)> held;
};

Ledger& ledger() {
  static Ledger& instance = *new Ledger;
  return instance;
}

template <class Handle>
vl_status note(vl_status status, Handle** handle, void (*give_back)(void*)) {
  const std::scoped_lock lock(ledger().mutex);
  if (status == VL_OK) ledger().held[*handle] = give_back;
  return status;
}

template <class Handle>
void give_back(Handle* handle) {
  std::unique_lock lock(ledger().mutex);
  const auto entry = ledger().held.extract(handle);
  lock.unlock();
  entry.mapped()(handle);
}

vl_backend audited() {
  vl_backend table = backend();
  table.open = [](std::int32_t index, vl_device** device, vl_device_info* info) {
    const vl_status status = backend().open(index, device, info);
    ledger().device = *device;
    return status;
  };
  table.allocate = [](vl_device* device, std::size_t bytes, void** buffer) {
    return note(backend().allocate(device, bytes, buffer), buffer,
                [](void* held) { backend().release(ledger().device, held); });
  };
  table.prepare = [](vl_device* device, const vl_task* task, const char* algorithm, vl_kernel** kernel,
                     vl_kernel_info* info) {
    return note(backend().prepare(device, task, algorithm, kernel, info), kernel,
                [](void* held) { backend().destroy_kernel(static_cast<vl_kernel*>(held)); });
  };
  table.record_event = [](vl_stream* stream, vl_event** event) {
    return note(backend().record_event(stream, event), event,
                [](void* held) { backend().destroy_event(static_cast<vl_event*>(held)); });
  };
  table.release = [](vl_device*, void* buffer) { give_back(buffer); };
  table.destroy_kernel = give_back;
  table.destroy_event = give_back;
  return table;
}

// Runs after the program's static destructors, which may still use the device.
__attribute__((destructor)) void close_books() {
  if (ledger().device == nullptr) return;
  auto* device = reinterpret_cast<volute::backend::Device*>(ledger().device);
  device->create_stream(nullptr)->record()->wait();  // Work in flight holds objects rightly.
  while (!ledger().held.empty()) give_back(ledger().held.begin()->first);
  delete device;

  const std::vector<std::string> live = live_objects();
  std::map<std::string, int> leaks;
  for (const std::string& name : live) ++leaks[name];
  for (const auto& [name, count] : leaks) std::fprintf(stderr, "leaked: %d of %s\n", count, name.c_str());
  const int refusals = take_refusals();
  std::fprintf(stderr, "stand-in: %lld objects, %zu leaked, %d refusals\n", static_cast<long long>(objects_made()),
               live.size(), refusals);
  if (live.empty() && refusals == 0) return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace
}  // namespace stand_in

const vl_backend* volute_backend() {
  static const vl_backend table = stand_in::audited();
  return &table;
}
