// Which queues a thread has.
#include <algorithm>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"
#include "runtime/settings.hpp"

namespace volute {
namespace runtime {

// The queues of threads that have ended.
struct QueuePool {
  static QueuePool& instance() {
    static QueuePool& pool = *new QueuePool;
    return pool;
  }

  Queue& take(DeviceState& device) {
    std::unique_lock lock(mutex);
    const auto found = std::ranges::find_if(idle, [&](const Queue* queue) { return &queue->device == &device; });
    if (found == idle.end()) return *new Queue(device);
    Queue& queue = **found;
    idle.erase(found);
    lock.unlock();
    try {
      queue.throw_fault();
    } catch (const Error& error) {
      log_line(LogLevel::error, "work that a thread left behind has failed: {}", error.what());
    }
    return queue;
  }

  // It runs nothing, since the backends' own thread-local state may be gone by now.
  struct Returner {
    ~Returner() {
      const std::scoped_lock lock(instance().mutex);
      Queue* queue = std::exchange(this_thread().queues, nullptr);
      for (; queue != nullptr; queue = queue->next) instance().idle.push_back(queue);
    }
  };

  std::mutex mutex;
  std::vector<Queue*> idle;
};

Queue& Queue::of(DeviceState& device) {
  ThreadState& thread = this_thread();
  for (Queue* queue = thread.queues; queue != nullptr; queue = queue->next) {
    if (&queue->device == &device) return *queue;
  }
  thread_local const QueuePool::Returner returner;
  Queue& queue = QueuePool::instance().take(device);
  queue.next = std::exchange(thread.queues, &queue);
  return queue;
}

ModuleCall::ModuleCall() { ++this_thread().module_depth; }
ModuleCall::~ModuleCall() { --this_thread().module_depth; }

void ModuleCall::finish() const {
  if (this_thread().module_depth > 1) return;
  const Scoped outside(this_thread().module_depth, 0);
  Queue::flush_at_boundary();
}

}  // namespace runtime

void flush() {
  for (auto* queue = runtime::this_thread().queues; queue != nullptr; queue = queue->next) queue->flush();
}

void synchronize(const Device& device) {
  flush();
  runtime::Queue::of(device.state()).throw_fault();
  device.state().stream().wait();
}

void synchronize() {
  for (auto* queue = runtime::this_thread().queues; queue != nullptr; queue = queue->next) {
    synchronize(Device(queue->device));
  }
}

}  // namespace volute
