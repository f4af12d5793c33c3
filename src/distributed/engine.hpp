// What libvolute needs of MPI and NCCL. Each is a module beside it, which it loads on first use.
#pragma once

#include <volute/data/loader.hpp>

#include <cstdint>
#include <functional>
#include <span>

namespace volute::distributed {

/// Sums arrays over all processes. Calls come from any thread, one at a time.
class Engine {
 public:
  virtual ~Engine() = default;

  /// The dtype is f32, f64 or i64. The result is there on return, or in order on the stream if there is one.
  virtual void sum(const void* source, void* result, std::int64_t count, DType dtype) = 0;
  [[nodiscard]] virtual void* stream() const { return nullptr; }
};

/// Replaces the words by those of process 0.
using Share = std::function<void(std::span<std::int64_t>)>;

extern "C" {
/// Joins the job, and says which process this is in it and on its machine.
VOLUTE_API Engine* volute_open_mpi(data::Shard& shard, data::Shard& local);
/// Calls `share` once, even if it then throws.
VOLUTE_API Engine* volute_open_nccl(data::Shard shard, int device, const Share& share);
}

}  // namespace volute::distributed
