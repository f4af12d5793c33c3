#pragma once

#include <atomic>
#include <thread>

namespace volute {

/// A mutex for a few instructions that threads rarely meet in. It takes half the atomic writes of std::mutex.
class SpinLock {
 public:
  void lock() {
    while (taken_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { taken_.clear(std::memory_order_release); }

 private:
  std::atomic_flag taken_;
};

}  // namespace volute
