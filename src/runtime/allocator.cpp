#include "runtime/allocator.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <ranges>
#include <vector>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/settings.hpp"

namespace volute::runtime {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

// Sixteen sizes for each power of two, so that similar requests share buffers.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(256, std::bit_floor(bytes) / 16);
  return (bytes + step - 1) / step * step;
}

void* allocate_on_host(std::size_t bytes) {
  const bool large = bytes >= 4 * mebibyte;
  void* buffer = nullptr;
  if (posix_memalign(&buffer, large ? 2 * mebibyte : 256, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (large) madvise(buffer, bytes, MADV_HUGEPAGE);
#endif
  return buffer;
}

}  // namespace

Allocator::Cache::iterator Allocator::find_cached(std::size_t capacity, Purpose purpose) {
  const auto fit = cached_.lower_bound({capacity, nullptr});
  if (fit == cached_.end() || reserved_ > limit_) return cached_.end();
  if (purpose == Purpose::upload && capacity >= least_overlapped_bytes && !device_.is_host()) {
    const std::ranges::subrange alike(fit, cached_.lower_bound({capacity + 1, nullptr}));
    if (std::ranges::distance(alike) < 2) return cached_.end();
    return std::ranges::min_element(alike, {}, [](const auto& block) { return block.second.clock; });
  }
  const bool roomy = purpose == Purpose::scratch && capacity >= mebibyte;
  return roomy || fit->first.first <= capacity + capacity / 2 ? fit : cached_.end();
}

Memory Allocator::allocate(std::size_t bytes, Purpose purpose) {
  Memory memory;
  if (bytes == 0) return memory;
  const std::scoped_lock lock(mutex_);
  std::size_t capacity = settings().debug_memory ? bytes : size_class(bytes);
  memory.quiet_from = 0;
  if (const auto fit = find_cached(capacity, purpose); fit != cached_.end()) {
    memory.quiet_from = fit->second.position;
    std::tie(capacity, memory.buffer_) = fit->first;
    stats_.cached_bytes -= capacity;
    cached_.erase(fit);
  } else {
    shrink_cache_to(std::max(most_used_, 64 * mebibyte));
    memory.buffer_ = obtain(capacity);
    if (memory.buffer_ == nullptr) {
      shrink_cache_to(0);
      memory.buffer_ = obtain(capacity);
    }
    if (memory.buffer_ == nullptr) {
      throw OutOfMemory(text("{} is out of memory: {} bytes were asked for, and {} are in use{}", Device(device_),
                             bytes, reserved_, reserved_ + capacity > limit_ ? text(" of a limit of {}", limit_) : ""));
    }
  }
  memory.allocator_ = this;
  memory.capacity_ = capacity;
  memory.bytes_ = bytes;
  stats_.used_bytes += bytes;
  stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.used_bytes);
  most_used_ = std::max(most_used_, stats_.used_bytes);
  return memory;
}

void Allocator::take_back(const Memory& memory) {
  const std::scoped_lock lock(mutex_);
  stats_.used_bytes -= memory.bytes_;
  stats_.cached_bytes += memory.capacity_;
  cached_.emplace(std::pair(memory.capacity_, memory.buffer_), Freed{++clock_, device_.position});
  if (settings().debug_memory) shrink_cache_to(0);
}

// Null if there is no room.
void* Allocator::obtain(std::size_t capacity) {
  if (reserved_ + capacity > limit_) return nullptr;
  void* buffer = nullptr;
  if (device_.is_host()) {
    buffer = allocate_on_host(capacity);
  } else if (const vl_status status = device_.api.allocate(device_.handle, capacity, &buffer); status != VL_OK) {
    if (status == VL_OUT_OF_MEMORY) return nullptr;
    device_.check(status);
  }
  if (buffer != nullptr) reserved_ += capacity;
  return buffer;
}

void Allocator::shrink_cache_to(std::size_t bytes) {
  if (stats_.cached_bytes <= bytes) return;
  device_.stream().wait_quietly();
  std::vector<std::pair<std::uint64_t, std::pair<std::size_t, void*>>> by_age;
  by_age.reserve(cached_.size());
  for (const auto& [block, freed] : cached_) by_age.emplace_back(freed.clock, block);
  std::ranges::sort(by_age);
  // Going well below the bound makes the wait rare.
  for (auto next = by_age.begin(); stats_.cached_bytes > bytes - bytes / 4; ++next) {
    const auto [capacity, buffer] = next->second;
    device_.is_host() ? std::free(buffer) : device_.api.release(device_.handle, buffer);
    cached_.erase(next->second);
    stats_.cached_bytes -= capacity;
    reserved_ -= capacity;
  }
}

void Allocator::release_cached() {
  const std::scoped_lock lock(mutex_);
  shrink_cache_to(0);
  most_used_ = stats_.used_bytes;
}

MemoryStats Allocator::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_bytes = stats_.used_bytes;
}

void Allocator::set_limit(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
}

}  // namespace volute::runtime
