#include "runtime/kernel.hpp"

#include <volute/backend/task.hpp>

#include <algorithm>
#include <future>
#include <thread>
#include <unordered_map>

#include "core/fail.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/settings.hpp"

namespace volute::runtime {
namespace {

// Calls `prepare` with each number below `count`, on several threads where compiling is slow.
void prepare_each(const DeviceState& device, std::size_t count, const std::function<void(std::size_t)>& prepare) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < count; i = next++) prepare(i);
  };
  const std::size_t threads =
      device.info.slow_prepare != 0 ? std::min<std::size_t>(count, std::thread::hardware_concurrency()) : 1;
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

// Whether the backend could.
bool prepare(DeviceState& device, const Task& task, const std::string& algorithm, Kernel& kernel) {
  vl_kernel* handle = nullptr;
  vl_status status = VL_OK;
  task.with_native([&](const vl_task& native) {
    status = device.api.prepare(device.handle, &native, algorithm.c_str(), &handle, &kernel.info);
  });
  if (status == VL_UNSUPPORTED) return false;
  device.check(status);
  kernel.handle = {handle, device.api.destroy_kernel};
  kernel.algorithm = algorithm;
  return true;
}

std::string tuning_key(const DeviceState& device, const Kernel& kernel) {
  return text("winner of {} {} {} {:x} {}", kernel.algorithm_count, device.name, device.info.description, kernel.key,
              kernel.work.name);
}

Kernel make_kernel(DeviceState& device, const Task& task, std::uint64_t key) {
  std::vector<std::string> names = task.algorithms(device);
  Kernel kernel{nullptr, {}, key, Work(task), {}, static_cast<int>(names.size()), {}};
  require(!settings().frozen, "{} needs a new kernel, and freeze() forbids that: warm it up first", kernel.work.name);
  auto first = names.begin();
  const vl_op_kind kind = task.ops[0].head.kind;
  if (const int forced = settings().forced_algorithm; forced >= 0 && forced < kernel.algorithm_count) {
    first += forced;
  } else if (settings().tunes() && names.size() > 1 && (kind == VL_MATMUL || backend::is_conv(kind))) {
    first = std::ranges::find(names, load_cached(tuning_key(device, kernel)).value_or(""));
    if (first == names.end()) kernel.untuned = task;
  }
  if (first != names.end()) std::rotate(names.begin(), first, first + 1);
  for (const std::string& name : names) {
    if (prepare(device, task, name, kernel)) return kernel;
  }
  fail("{} has no way to run {}{}{}", Device(device), kernel.work.name, names.empty() ? "" : ": ",
       names.empty() ? "" : device.api.last_error());
}

}  // namespace

std::vector<std::shared_ptr<const Kernel>> kernels_for(DeviceState& device, const std::vector<Task>& tasks) {
  std::vector<std::uint64_t> keys;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Kernel>> by_key;
  std::vector<std::size_t> missing;
  for (const Task& task : tasks) {
    const std::uint64_t key = keys.emplace_back(Hash().add(settings().fingerprint(), task.fingerprint()).value());
    if (by_key.contains(key)) continue;
    by_key[key] = device.kernels.find(key);
    if (!by_key[key]) missing.push_back(keys.size() - 1);
  }
  prepare_each(device, missing.size(), [&](std::size_t i) {
    const std::uint64_t key = keys[missing[i]];
    device.kernels.put(key, by_key.at(key) = std::make_shared<Kernel>(make_kernel(device, tasks[missing[i]], key)));
  });
  std::vector<std::shared_ptr<const Kernel>> kernels;
  kernels.reserve(keys.size());
  for (const std::uint64_t key : keys) kernels.push_back(by_key.at(key));
  return kernels;
}

std::vector<std::vector<Kernel>> rivals_of(DeviceState& device, const std::vector<const Kernel*>& untuned) {
  std::vector<std::vector<Kernel>> rivals(untuned.size());
  std::vector<std::pair<std::size_t, std::size_t>> missing;
  for (std::size_t i = 0; i < untuned.size(); ++i) {
    Kernel guess = *untuned[i];
    guess.untuned.reset();
    rivals[i].push_back(guess);
    for (const std::string& name : untuned[i]->untuned->algorithms(device)) {
      if (name == guess.algorithm) continue;
      missing.emplace_back(i, rivals[i].size());
      rivals[i].push_back({nullptr, {}, guess.key, guess.work, name, guess.algorithm_count, {}});
    }
  }
  prepare_each(device, missing.size(), [&](std::size_t i) {
    const auto [task, place] = missing[i];
    Kernel& rival = rivals[task][place];
    try {
      prepare(device, *untuned[task]->untuned, rival.algorithm, rival);
    } catch (const Error& error) {  // The guess still works.
      log_line(LogLevel::warning, "{} [{}] is left out: {}", rival.work.name, rival.algorithm, error.what());
    }
  });
  for (std::vector<Kernel>& list : rivals) std::erase_if(list, [](const Kernel& rival) { return !rival.handle; });
  return rivals;
}

void keep_winner(DeviceState& device, const Kernel& winner) {
  device.kernels.put(winner.key, std::make_shared<Kernel>(winner));
  store_cached(tuning_key(device, winner), winner.algorithm);
  ++device.counts.tuned_kernels;
}

}  // namespace volute::runtime
