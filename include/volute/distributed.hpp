// Training in several processes. MPI and NCCL are loaded only in a program that mpirun has started.
#pragma once

#include <volute/data/loader.hpp>
#include <volute/nn/module.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace volute::distributed {

/// The processes of one job, or just this one if no launcher started it. Make one, in main, and use it from one
/// thread. All processes must make the same calls in the same order; if one leaves early, the others' calls throw.
/// A program that also calls MPI itself during training must have started it with MPI_THREAD_MULTIPLE.
class VOLUTE_API World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  /// Whether a launcher started this process.
  [[nodiscard]] bool launched() const { return state_ != nullptr; }
  /// This process's number, from 0, and how many there are.
  [[nodiscard]] int rank() const { return shard_.index; }
  [[nodiscard]] int size() const { return shard_.count; }
  /// The same, for LoaderOptions.
  [[nodiscard]] data::Shard shard() const { return shard_; }
  /// The same, among the processes on this machine.
  [[nodiscard]] data::Shard local() const { return local_; }
  /// This process's turn among the machine's devices of one backend.
  [[nodiscard]] Device own_device(const Device& kind = best_device()) const;

  /// The sum of x over all processes, with no history.
  Tensor sum(const Tensor& x) const;
  /// Starts that sum in the background. The function waits for it.
  [[nodiscard]] std::function<Tensor()> start_sum(const Tensor& x) const;
  /// The values that x has in process 0.
  Tensor broadcast(const Tensor& x) const;

 private:
  class State;

  std::unique_ptr<State> state_;
  data::Shard shard_;
  data::Shard local_;
};

struct DataParallelOptions {
  bool sync_batch_norm = false;          ///< Batch norm takes its statistics from the whole batch.
  std::size_t bucket_bytes = 16U << 20;  ///< Gradients are sent once this many are ready.
};

/// Keeps the copies of a model that the processes hold alike. The model and the world must outlive it.
class VOLUTE_API DataParallel {
 public:
  /// Gives every process the parameters and buffers of process 0.
  DataParallel(nn::Module& model, const World& world, const DataParallelOptions& options = {});
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  /// Stands for loss.backward(), where the loss is the mean over this process's `samples`, which may be none. Each
  /// parameter gets the gradient of the mean over the whole batch. Buckets are sent while the pass goes on.
  void backward(const Tensor& loss, std::int64_t samples) const;
  /// Gives every process the buffers of process 0. Running statistics drift apart unless batch norm is synchronised.
  void broadcast_buffers() const;

 private:
  nn::Module& model_;
  const World& world_;
  DataParallelOptions options_;
};

}  // namespace volute::distributed
