#include "threads.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <fstream>
#include <memory>
#include <new>
#include <vector>

namespace volute::cpu {
namespace {

// OpenMP knows of affinity and OMP_NUM_THREADS, but not of a container's quota.
int available_threads() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  const int64_t threads = omp_get_max_threads();
  return static_cast<int>(quota > 0 && period > 0 ? std::min(threads, divide_up(quota, period)) : threads);
}

constexpr std::align_val_t alignment{64};

struct Block {
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, alignment); }
  };

  std::unique_ptr<void, Free> memory;
  int64_t bytes = 0;
  bool used = false;
};

thread_local std::vector<Block> blocks;

}  // namespace

int thread_limit(const vl_task& task) {
  static const int available = available_threads();
  return task.threads > 0 ? task.threads : available;
}

Team::Team(const vl_task& task, double cycles, double merging) : threads_(thread_limit(task)) {
  constexpr double least_cycles = 12000;
  size_ = static_cast<int>(std::clamp<double>(cycles / least_cycles, 1, threads_));
  const double own = cycles / size_;
  if (size_ > 1) cuts_ = static_cast<int>(std::clamp<double>(own / (2 * least_cycles + 50 * merging * size_), 1, 6));
}

// A share's parts get smaller, so that the members end close together.
Range Team::range_of(int part, int64_t jobs) const {
  const Range own = share(part / cuts_, size_, jobs);
  const auto start = [&](int64_t cut) {
    return own.end - divide_up(own.size() * (cuts_ - cut) * (cuts_ - cut), int64_t{cuts_} * cuts_);
  };
  return {start(part % cuts_), start(part % cuts_ + 1)};
}

void Team::fork(const std::function<void(int)>& run) const {
  struct alignas(64) Share {
    std::atomic<int> taken = 0;
    std::atomic<int> taken_by_others = 0;
  };
  std::vector<Share> shares(size_);
  std::exception_ptr failure;
  // Always all threads: the pool would otherwise end the spare ones, and start them again later.
#pragma omp parallel num_threads(threads_)
  try {
    const int self = omp_get_thread_num();
    for (int cut = 0; self < size_ && shares[self].taken++ < cuts_; ++cut) run(self * cuts_ + cut);
    const bool helps = self < size_ && (cuts_ > 1 || omp_get_num_threads() < size_);
    for (int step = 1; helps && step < size_; ++step) {
      const int other = (self + step) % size_;
      Share& theirs = shares[other];
      if (theirs.taken >= cuts_) continue;  // Only reading leaves the line in its owner's cache.
      while (theirs.taken++ < cuts_) run((other + 1) * cuts_ - ++theirs.taken_by_others);
    }
  } catch (...) {
#pragma omp critical(volute_failure)
    failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

Scratch::Scratch(int64_t bytes) {
  std::vector<Block>& stack = blocks;
  depth_ = std::ranges::find(stack, false, &Block::used) - stack.begin();
  Block& block = depth_ < stack.size() ? stack[depth_] : stack.emplace_back();
  if (block.bytes < bytes) {
    block = {};
    block.memory.reset(::operator new(bytes, alignment));
    block.bytes = bytes;
    std::memset(block.memory.get(), 0, bytes);
  }
  block.used = true;
  memory_ = block.memory.get();
}

Scratch::~Scratch() { blocks[depth_].used = false; }

}  // namespace volute::cpu
