#include <volute/runtime.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "bench/bench.hpp"

namespace volute::cli {

bool is_accelerator(const Device& device) { return device.backend() != "cpu" && device.backend() != "reference"; }

double seconds_of(const Device& device, const std::function<void()>& work) {
  synchronize(device);
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize(device);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> sample, double share) {
  const auto place = sample.begin() + std::lround(share * static_cast<double>(sample.size() - 1));
  std::ranges::nth_element(sample, place);
  return *place;
}

double median_seconds(const Device& device, const std::function<void()>& work) {
  warm_up(work);
  const double once = seconds_of(device, work);
  // Enough calls that the clock and the wait cost little.
  const int calls = static_cast<int>(std::clamp((is_accelerator(device) ? 4e-3 : 2e-4) / once, 1.0, 200.0));
  const auto repeated = [&] {
    for (int i = 0; i < calls; ++i) work();
  };
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || (times.size() < (is_accelerator(device) ? 7 : 15) && total < 0.25);) {
    total += calls * times.emplace_back(seconds_of(device, repeated) / calls);
  }
  return quantile(times, 0.5);
}

}  // namespace volute::cli
