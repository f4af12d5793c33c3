// The metal backend: MPSGraph on Apple silicon, from macOS 15.
#include <algorithm>
#include <cstring>

#include "kernel.hpp"

namespace volute::metal {
namespace {

class Event : public backend::Event {
 public:
  explicit Event(Queue& queue) : queue_(queue), batch_(queue.commit()) {}

  void wait() override {
    const Pool pool;
    queue_.wait(*batch_);
  }

  double seconds_since(backend::Event& start) override {
    return batch_->busy_seconds - static_cast<Event&>(start).batch_->busy_seconds;
  }

 private:
  Queue& queue_;
  std::shared_ptr<const Batch> batch_;
};

class Stream : public backend::Stream {
 public:
  explicit Stream(Queue& queue) : queue_(queue) {}

  std::unique_ptr<backend::Event> record() override {
    const Pool pool;
    return std::make_unique<Event>(queue_);
  }

  // The event's work is ahead in the one queue already.
  void wait(backend::Event& /*event*/) override {}

  // The host could write the buffer itself, but earlier work may still be reading its old contents.
  void upload(vl_binding to, const void* from, std::size_t bytes) override {
    constexpr std::size_t chunk = 1 << 26;
    for (std::size_t done = 0; done < bytes; done += chunk) {
      const Pool pool;
      const std::size_t size = std::min(chunk, bytes - done);
      Id staging = queue_.buffer(size);
      std::memcpy(api::contents(staging), static_cast<const std::byte*>(from) + done, size);
      Id array = array_at({staging, 0}, VL_U8, static_cast<int64_t>(size));
      queue_.encode([&](Id commands) { copy(commands, array, VL_U8, {to.buffer, to.offset + done}); });
    }
  }

  void download(void* to, vl_binding from, std::size_t bytes) override {
    record()->wait();
    const Pool pool;
    std::memcpy(to, static_cast<std::byte*>(api::contents(static_cast<Id>(from.buffer))) + from.offset, bytes);
  }

 private:
  Queue& queue_;
};

Id system_device() {
  Id device = objc_autorelease(MTLCreateSystemDefaultDevice());
  if (device == nullptr || !api::has_unified_memory(device)) throw std::runtime_error("it needs Apple silicon's GPU");
  return device;
}

class Device : public backend::Device {
 public:
  static int start(const vl_host& /*host*/) {
    if (!api::array_in_buffer.exists()) throw std::runtime_error("it needs macOS 15 or later");
    const Pool pool;
    system_device();
    return 1;
  }

  explicit Device(int /*index*/) {
    const Pool pool;
    queue_ = std::make_unique<Queue>(system_device());
    describe(std::string(api::characters(api::name(queue_->device()))) + ", MPSGraph");
    info.priority = 20;
    info.dtypes = ((2U << VL_BOOL) - 1) & ~(1U << VL_F64);
    info.slow_prepare = 1;
  }

  std::vector<std::string> algorithms(const vl_task& task) override {
    if (!Kernel::takes(task)) return {};
    return {"mpsgraph"};
  }

  std::unique_ptr<backend::Kernel> prepare(const vl_task& task, std::string_view /*algorithm*/) override {
    return std::make_unique<Kernel>(*queue_, task.ops[0]);
  }

  void* allocate(std::size_t bytes) override {
    const Pool pool;
    return objc_retain(queue_->buffer(bytes));
  }

  void release(void* buffer) noexcept override { objc_release(static_cast<Id>(buffer)); }

  std::unique_ptr<backend::Stream> create_stream(void* native) override {
    if (native != nullptr) throw backend::Unsupported("it cannot work on a caller's queue");
    return std::make_unique<Stream>(*queue_);
  }

 private:
  std::unique_ptr<Queue> queue_;
};

}  // namespace
}  // namespace volute::metal

const vl_backend* volute_backend() { return volute::backend::table<volute::metal::Device>("metal"); }
