// What the runtime's tests share.
#pragma once

#include <volute/nn/containers.hpp>
#include <volute/runtime.hpp>
#include <volute/tensor.hpp>

#include <cstddef>
#include <cstdlib>
#include <functional>
#include <string>

namespace vl = volute;

/// The device that VOLUTE_TEST_DEVICE names, or the default one.
vl::Device test_device();
inline vl::TensorOptions on_device(vl::DType dtype = vl::DType::f32) { return {dtype, test_device()}; }
/// Whether it runs recurring plans as captured graphs.
bool device_replays();
inline vl::WorkStats work() { return vl::work_stats(test_device()); }
inline bool debugs_memory() {
  const char* setting = std::getenv("VOLUTE_DEBUG_MEMORY");
  return setting != nullptr && *setting == '1';
}
/// For inputs of [N, 4, 8, 8].
vl::nn::Sequential small_net();

/// Adds the backend "simulated": the default device's kernels behind streams, buffers and replay, as on a GPU.
void register_simulated_backend();
/// How many kernels it has been given and has yet to run. It runs them only when it must.
std::int64_t simulated_backlog();
/// Makes its allocations fail past this many bytes.
void set_simulated_capacity(std::size_t bytes);

/// Runs one hidden test case in a new process, with more variables, and returns what it printed. Throws if it fails.
std::string run_in_new_process(const std::string& variables, const std::string& test_case);

/// The L2 distance, as a share of the expected norm plus `floor`.
double relative_error(const vl::Tensor& actual, const vl::Tensor& expected, double floor = 0);

/// Calls a function at the end of a scope, to put a process-wide setting back.
struct AtExit {
  ~AtExit() { call(); }
  std::function<void()> call;
};
