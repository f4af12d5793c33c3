#include "runtime/tuning.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "core/fail.hpp"

namespace volute::runtime {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

// Seconds for each of `count` launches. As a sequence, short kernels are timed as they will be replayed, and not by
// what it costs to launch them.
double time_launches(Stream& stream, const vl_launch& launch, int count) {
  const std::vector launches(count, launch);
  const std::shared_ptr<vl_sequence> sequence = count > 1 ? stream.capture(launches) : nullptr;
  if (sequence) stream.replay(*sequence, launches);
  const Stream::Mark start = stream.mark();
  if (sequence) stream.replay(*sequence, launches);
  for (int i = 0; !sequence && i < count; ++i) stream.run(launch);
  return stream.seconds_between(start, stream.mark()) / count;
}

double time_rival(DeviceState& device, const Kernel& rival, vl_launch launch, bool constant_weight, double best) try {
  const Memory workspace = device.allocator.allocate(rival.info.workspace_bytes, Purpose::scratch);
  const Memory packed = device.allocator.allocate(rival.info.packed_bytes, Purpose::scratch);
  launch.kernel = rival.handle.get();
  launch.workspace = workspace.at();
  launch.packed = packed.at();
  launch.pack = static_cast<std::int32_t>(rival.info.packed_bytes > 0);
  Stream& stream = device.stream();
  const double cold = time_launches(stream, launch, 1);
  // A GPU's first launch may include loading the kernel, and says little.
  if (cold > 3 * best + (device.info.is_host != 0 ? 0.01 : 1)) return cold;
  if (constant_weight) launch.pack = 0;
  const double warm = time_launches(stream, launch, 1);
  if (warm > 2 * best + 50e-6 || warm > 0.02) return std::min(cold, warm);
  const int count = static_cast<int>(std::clamp(500e-6 / warm, 2.0, 16.0));
  return std::min(warm, time_launches(stream, launch, count));
} catch (const OutOfMemory&) {
  return never;
}

void choose(DeviceState& device, const std::vector<Kernel>& rivals, const vl_launch& launch, bool constant_weight) {
  const Kernel* winner = rivals.data();
  double best = never;
  std::string times;
  for (const Kernel& rival : rivals) {
    const double seconds = time_rival(device, rival, launch, constant_weight, best);
    times += text(" {} {:.1f}", rival.algorithm, seconds * 1e6);
    // Within the noise, the backend's own order stands.
    if (seconds < 0.98 * best) std::tie(winner, best) = std::pair(&rival, seconds);
  }
  log_line(LogLevel::debug, "tuned {}: {} wins; us:{}", winner->work.name, winner->algorithm, times);
  keep_winner(device, *winner);
}

}  // namespace

void run_and_tune(DeviceState& device, const Plan& plan, std::span<const vl_launch> launches) {
  std::vector<const Kernel*> untuned;
  std::unordered_set<std::uint64_t> seen;
  for (const Plan::Launch& launch : plan.launches) {
    if (!launch.kernel->untuned || !seen.insert(launch.kernel->key).second) continue;
    const std::shared_ptr<const Kernel> current = device.kernels.find(launch.kernel->key);
    if (!current || current->untuned) untuned.push_back(launch.kernel.get());
  }
  const std::vector<std::vector<Kernel>> rivals = rivals_of(device, untuned);
  std::size_t next = 0;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (next < untuned.size() && untuned[next] == plan.launches[i].kernel.get()) {
      choose(device, rivals[next++], launches[i], plan.launches[i].constant_weight >= 0);
    }
    device.stream().run(launches[i]);
  }
}

}  // namespace volute::runtime
