// Prepared kernels, which each device caches by their task.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/task.hpp"

namespace volute::runtime {

/// What a task does, and the least that it can cost.
struct Work {
  explicit Work(const Task& task);
  /// The time that the device's peak rates allow; 0 if those are unknown.
  [[nodiscard]] double floor_seconds(const vl_device_info& device) const;

  std::string name;
  double bytes = 0;
  double flops = 0;
  bool on_matrix_units = false;
};

struct Kernel {
  std::shared_ptr<vl_kernel> handle;
  vl_kernel_info info;
  std::uint64_t key;
  Work work;
  std::string algorithm;
  int algorithm_count;
  std::optional<Task> untuned;  ///< Its task, if the algorithm is only a guess that timing may overturn.
};

/// A kernel for each task, from the cache or newly prepared.
std::vector<std::shared_ptr<const Kernel>> kernels_for(DeviceState& device, const std::vector<Task>& tasks);

/// A kernel for each of an untuned kernel's algorithms that can be prepared, by the untuned kernel's place in the list.
std::vector<std::vector<Kernel>> rivals_of(DeviceState& device, const std::vector<const Kernel*>& untuned);
/// Makes a rival the kernel for its task, in this process and in later ones.
void keep_winner(DeviceState& device, const Kernel& winner);

}  // namespace volute::runtime
