// Benchmarks through the public API. docs/performance.md gives the method.
#pragma once

#include <volute/device.hpp>
#include <volute/dtype.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace volute::cli {

struct BenchOptions {
  std::string device = "cpu";
  std::string dtype = "f32";
  std::string filter;  ///< Part of the names to time.

  std::string shapes;

  std::string model;
  std::int64_t batch = 16;
  std::int64_t size = 224;
  std::string job = "train";
  std::string read_loss = "never";
  std::int64_t steps = 0;
  bool varying = false;
};

void bench_conv(const BenchOptions& options);
void bench_model(const BenchOptions& options);
void bench_ops(const BenchOptions& options);

bool is_accelerator(const Device& device);

/// How long `work` takes, until the device has finished.
double seconds_of(const Device& device, const std::function<void()>& work);

/// The value that this share of the sample is not above.
double quantile(std::vector<double> sample, double share);

/// The median time of `work` once it is warm. It should flush what it queues. An accelerator runs it several times
/// between waits, as it would in a program.
double median_seconds(const Device& device, const std::function<void()>& work);

}  // namespace volute::cli
