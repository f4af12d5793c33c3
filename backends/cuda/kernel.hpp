// What an algorithm implements: a family lists candidates for a task, and the chosen one makes a Kernel.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>
#include <volute/backend/plugin.hpp>
#include <volute/backend/task.hpp>

#include "gpu.hpp"

namespace volute::cuda {

using std::int64_t;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// Where a tensor starts in a launch, or null if it has no slot.
inline std::byte* address(const vl_launch& launch, std::int32_t slot) {
  return slot == VL_NO_SLOT ? nullptr : backend::address(launch.bindings[slot]);
}

/// The size of a launch.
struct Grid {
  std::array<int64_t, 3> blocks{1, 1, 1};  ///< Sizes that are left at 0 count as 1.
  int threads = 256;
  int shared_bytes = 0;  ///< Dynamic shared memory.
};

/// A kernel parameter whose size is known only at run time: a struct of 8-byte members.
using Words = std::vector<std::uint64_t>;

/// Receives a Kernel's work, to run it on a stream or to put it in a graph.
class Queue : public backend::Object {
 public:
  /// Each argument has the exact size and layout of the kernel's parameter, or is Words.
  template <class... Arguments>
  void launch(CUfunction function, const Grid& grid, const Arguments&... arguments) {
    std::array<const void*, sizeof...(Arguments)> pointers{pointer_to(arguments)...};
    submit(function, grid, const_cast<void**>(pointers.data()));
  }

  /// Lets a vendor library queue its own kernels.
  virtual void call(const std::function<void(CUstream)>& library) = 0;

 private:
  virtual void submit(CUfunction function, const Grid& grid, void** arguments) = 0;

  static const void* pointer_to(const Words& words) { return words.data(); }
  static const void* pointer_to(const auto& value) { return static_cast<const void*>(&value); }
};

/// A prepared task. Its constructor sets `info`.
struct Kernel : backend::Kernel {
  /// Queues the same functions on the same grids every time, except for what `launch.pack` adds, so that a graph can
  /// replay them with other arguments.
  virtual void enqueue(Queue& queue, const vl_launch& launch) const = 0;

  void run(backend::Stream* stream, const vl_launch& launch) const final;
};

/// One way to do a task.
struct Candidate {
  std::string name;  ///< Under 40 characters, and unique among a task's candidates.
  /// Called while the task still lives. It may throw backend::Unsupported.
  std::function<std::unique_ptr<Kernel>()> make;
};

using Candidates = std::vector<Candidate>;

/// All ways to do a task, the likeliest to be fastest first. Each family is a function like this one, and is quick.
Candidates candidates(Gpu& gpu, const vl_task& task);

}  // namespace volute::cuda
