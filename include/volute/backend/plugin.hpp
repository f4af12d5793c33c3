// Lets a backend be written as C++ classes that throw. backend.h gives the meaning of each call.
//
//   const vl_backend* volute_backend() { return volute::backend::table<MyDevice>("mine"); }
#pragma once

#include <volute/backend.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace volute::backend {

/// Becomes VL_UNSUPPORTED. std::bad_alloc becomes VL_OUT_OF_MEMORY, and any other exception VL_FAILED.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The base of what the core holds by handle.
struct Object {
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

struct Event : Object {
  virtual void wait() = 0;
  virtual double seconds_since(Event& start) = 0;
};

struct Stream : Object {
  virtual std::unique_ptr<Event> record() = 0;
  virtual void wait(Event& event) = 0;
  virtual void upload(vl_binding to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, vl_binding from, std::size_t bytes) = 0;
};

struct Kernel : Object {
  vl_kernel_info info{};
  virtual void run(Stream* stream, const vl_launch& launch) const = 0;
};

struct Sequence : Object {
  virtual void run(Stream& stream, std::span<const vl_launch> launches) = 0;
};

/// A host device overrides only the first two functions. A subclass also has a constructor from the device's index, and
/// `static int start(const vl_host&)`, which counts the devices.
struct Device : Object {
  vl_device_info info{};

  virtual std::vector<std::string> algorithms(const vl_task& task) = 0;
  virtual std::unique_ptr<Kernel> prepare(const vl_task& task, std::string_view algorithm) = 0;

  virtual void* allocate(std::size_t /*bytes*/) { throw Unsupported("no device memory"); }
  virtual void release(void* /*buffer*/) noexcept {}
  virtual void* allocate_pinned(std::size_t bytes) { return ::operator new(bytes); }
  virtual void release_pinned(void* memory) noexcept { ::operator delete(memory); }
  virtual std::unique_ptr<Stream> create_stream(void* /*native*/) { throw Unsupported("no streams"); }
  virtual std::unique_ptr<Sequence> create_sequence(Stream& /*stream*/, std::span<const vl_launch> /*launches*/) {
    throw Unsupported("no replay");
  }

 protected:
  void describe(const std::string& text) {
    std::snprintf(info.description, sizeof info.description, "%s", text.c_str());
  }
};

/// The kernel that a launch names.
inline const Kernel& kernel_of(const vl_launch& launch) { return *reinterpret_cast<const Kernel*>(launch.kernel); }

namespace detail {

inline std::string& last_error() {
  thread_local std::string message;
  return message;
}

template <class Call>
vl_status guarded(const Call& call) noexcept {
  const auto report = [](vl_status status, const std::exception& error) {
    last_error() = error.what();
    return status;
  };
  try {
    call();
    return VL_OK;
  } catch (const Unsupported& error) {
    return report(VL_UNSUPPORTED, error);
  } catch (const std::bad_alloc& error) {
    return report(VL_OUT_OF_MEMORY, error);
  } catch (const std::exception& error) {
    return report(VL_FAILED, error);
  }
}

inline Device* own(vl_device* handle) { return reinterpret_cast<Device*>(handle); }
inline Stream* own(vl_stream* handle) { return reinterpret_cast<Stream*>(handle); }
inline Event* own(vl_event* handle) { return reinterpret_cast<Event*>(handle); }
inline Kernel* own(vl_kernel* handle) { return reinterpret_cast<Kernel*>(handle); }
inline Sequence* own(vl_sequence* handle) { return reinterpret_cast<Sequence*>(handle); }

template <class Handle>
void destroy(Handle* handle) {
  delete own(handle);
}

template <class T, class Handle>
void hand_over(std::unique_ptr<T> object, Handle** handle) {
  *handle = reinterpret_cast<Handle*>(object.release());
}

inline void add_memory(vl_backend& table) {
  table.allocate = [](vl_device* device, std::size_t bytes, void** buffer) {
    return guarded([&] { *buffer = own(device)->allocate(bytes); });
  };
  table.release = [](vl_device* device, void* buffer) { own(device)->release(buffer); };
  table.allocate_pinned = [](vl_device* device, std::size_t bytes, void** memory) {
    return guarded([&] { *memory = own(device)->allocate_pinned(bytes); });
  };
  table.release_pinned = [](vl_device* device, void* memory) { own(device)->release_pinned(memory); };
  table.upload = [](vl_device*, vl_stream* stream, vl_binding to, const void* from, std::size_t bytes) {
    return guarded([&] { own(stream)->upload(to, from, bytes); });
  };
  table.download = [](vl_device*, vl_stream* stream, void* to, vl_binding from, std::size_t bytes) {
    return guarded([&] { own(stream)->download(to, from, bytes); });
  };
}

inline void add_streams(vl_backend& table) {
  table.create_stream = [](vl_device* device, void* native, vl_stream** stream) {
    return guarded([&] { hand_over(own(device)->create_stream(native), stream); });
  };
  table.destroy_stream = destroy;
  table.record_event = [](vl_stream* stream, vl_event** event) {
    return guarded([&] { hand_over(own(stream)->record(), event); });
  };
  table.stream_wait = [](vl_stream* stream, vl_event* event) {
    return guarded([&] { own(stream)->wait(*own(event)); });
  };
  table.host_wait = [](vl_event* event) { return guarded([&] { own(event)->wait(); }); };
  table.seconds_between = [](vl_event* start, vl_event* end, double* seconds) {
    return guarded([&] { *seconds = own(end)->seconds_since(*own(start)); });
  };
  table.destroy_event = destroy;
}

inline void add_kernels(vl_backend& table) {
  table.algorithms = [](vl_device* device, const vl_task* task, vl_algorithm* algorithms, std::int32_t capacity) {
    std::int32_t count = 0;
    guarded([&] {
      for (const std::string& name : own(device)->algorithms(*task)) {
        if (count < capacity) name.copy((algorithms[count++] = {}).name, sizeof algorithms->name - 1);
      }
    });
    return count;
  };
  table.prepare = [](vl_device* device, const vl_task* task, const char* algorithm, vl_kernel** kernel,
                     vl_kernel_info* info) {
    return guarded([&] {
      hand_over(own(device)->prepare(*task, algorithm), kernel);
      *info = own(*kernel)->info;
    });
  };
  table.run = [](vl_stream* stream, const vl_launch* launch) {
    return guarded([&] { kernel_of(*launch).run(own(stream), *launch); });
  };
  table.destroy_kernel = destroy;

  static const vl_replay_api replay{
      .create =
          [](vl_device* device, vl_stream* stream, const vl_launch* launches, std::size_t count,
             vl_sequence** sequence) {
            return guarded([&] { hand_over(own(device)->create_sequence(*own(stream), {launches, count}), sequence); });
          },
      .run = [](vl_sequence* sequence, vl_stream* stream, const vl_launch* launches,
                std::size_t count) { return guarded([&] { own(sequence)->run(*own(stream), {launches, count}); }); },
      .destroy = destroy};
  table.replay = &replay;
}

}  // namespace detail

/// The C table for a Device subclass.
template <class DeviceType>
const vl_backend* table(const char* name) {
  static const vl_backend instance = [name] {
    vl_backend result{};
    result.abi_version = VL_ABI_VERSION;
    result.name = name;
    result.last_error = [] { return detail::last_error().c_str(); };
    result.start = [](const vl_host* host, std::int32_t* count) {
      return detail::guarded([&] { *count = DeviceType::start(*host); });
    };
    result.open = [](std::int32_t index, vl_device** device, vl_device_info* info) {
      return detail::guarded([&] {
        detail::hand_over<Device>(std::make_unique<DeviceType>(index), device);
        *info = detail::own(*device)->info;
      });
    };
    detail::add_memory(result);
    detail::add_streams(result);
    detail::add_kernels(result);
    return result;
  }();
  return &instance;
}

}  // namespace volute::backend
