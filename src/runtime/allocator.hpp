#pragma once

#include <volute/backend.h>
#include <volute/device.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <utility>

namespace volute::runtime {

class Allocator;

/// A count of the work that a device's stream has been given.
using Position = std::uint64_t;

/// A smaller upload is over too soon to gain from a stream of its own.
constexpr std::size_t least_overlapped_bytes = std::size_t{256} << 10;

/// A device buffer, which goes back to its allocator. One that has no allocator is the caller's.
class Memory {
 public:
  Memory() = default;
  explicit Memory(void* borrowed) : buffer_(borrowed) {}
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory other) noexcept {
    swap(other);
    return *this;
  }
  ~Memory();

  [[nodiscard]] vl_binding at(std::size_t offset = 0) const { return {buffer_, offset}; }
  [[nodiscard]] bool owned() const { return allocator_ != nullptr; }

  /// No work past this position writes it, nor reads what it held before.
  Position quiet_from = std::numeric_limits<Position>::max();

 private:
  friend class Allocator;

  void swap(Memory& other) noexcept {
    std::swap(allocator_, other.allocator_);
    std::swap(buffer_, other.buffer_);
    std::swap(capacity_, other.capacity_);
    std::swap(bytes_, other.bytes_);
    std::swap(quiet_from, other.quiet_from);
  }

  Allocator* allocator_ = nullptr;
  void* buffer_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t bytes_ = 0;
};

enum class Purpose : std::uint8_t {
  value,
  scratch,  ///< For one flush. It may take a buffer that is far too large, so that plans of any size share one arena.
  upload    ///< Buffers take turns, so that the one that is filled is not the one that the device is working on.
};

/// Keeps freed buffers for reuse. All of a device's work goes through one stream, so a buffer can be handed out again
/// as soon as its last use has been launched.
class Allocator {
 public:
  explicit Allocator(DeviceState& device) : device_(device) {}

  /// Throws OutOfMemory, after dropping the cache and trying again.
  Memory allocate(std::size_t bytes, Purpose purpose = Purpose::value);
  void release_cached();

  MemoryStats stats();
  void reset_peak();
  void set_limit(std::size_t bytes);

 private:
  friend class Memory;

  struct Freed {
    std::uint64_t clock;
    Position position;
  };
  /// By capacity and address. With that order a recurring step gets the same addresses each time.
  using Cache = std::map<std::pair<std::size_t, void*>, Freed>;

  Cache::iterator find_cached(std::size_t capacity, Purpose purpose);
  void take_back(const Memory& memory);
  void* obtain(std::size_t capacity);
  void shrink_cache_to(std::size_t bytes);

  DeviceState& device_;
  std::mutex mutex_;
  Cache cached_;
  std::uint64_t clock_ = 0;
  MemoryStats stats_;
  std::size_t reserved_ = 0;   ///< The capacity of all buffers, cached or not.
  std::size_t most_used_ = 0;  ///< The peak since the cache was last released.
  std::size_t limit_ = std::numeric_limits<std::size_t>::max();
};

inline Memory::~Memory() {
  if (owned()) allocator_->take_back(*this);
}

}  // namespace volute::runtime
