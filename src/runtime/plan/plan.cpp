#include "runtime/plan/plan.hpp"

#include <algorithm>
#include <unordered_set>

#include "runtime/settings.hpp"

namespace volute::runtime {
namespace {

void lay_out_arena(Plan& plan) {
  std::vector<std::vector<std::size_t>> starting(plan.launches.size() + 1);
  std::vector<std::vector<std::size_t>> ending(starting.size());
  for (std::size_t i = 0; i < plan.homes.size(); ++i) {
    if (!is_in_arena(plan.homes[i])) continue;
    starting[plan.homes[i].first_step].push_back(i);
    ending[plan.homes[i].last_step].push_back(i);
  }
  Arena arena;
  plan.arena_offsets.resize(plan.homes.size());
  for (std::size_t step = 0; step < starting.size(); ++step) {
    for (const std::size_t i : starting[step]) plan.arena_offsets[i] = arena.take(plan.homes[i].bytes);
    for (const std::size_t i : ending[step]) arena.give_back(plan.arena_offsets[i], plan.homes[i].bytes);
  }
  plan.arena_bytes = arena.size();
}

// An update's phase follows the backward pass's. A short plan is over too soon to be worth two launches.
std::size_t count_forward(std::span<const Step* const> steps) {
  if (steps.size() < 32) return 0;
  const int backward = steps.back()->phase - 1;
  const auto last = std::ranges::find_last_if(steps, [&](const Step* step) { return step->phase < backward; });
  return last.empty() ? 0 : steps.size() - last.size() + 1;
}

}  // namespace

bool is_in_arena(const Home& home) { return home.input < 0 && home.result < 0 && !settings().debug_memory; }

Plan::Plan(const Trace& trace, std::span<const Hold> holds, DeviceState& device) {
  const Graph graph(trace, holds);
  Schedule schedule(graph, device);
  fuse(schedule);
  attach_epilogues(schedule);
  batch_maps(schedule);
  Placement placement(schedule);
  homes = std::move(placement.homes);
  deferrals = std::move(schedule.deferrals);

  std::vector<Task> tasks;
  for (const Step* step : placement.steps) {
    BoundTask bound = schedule.bind(*step, true);
    for (const Place& place : bound.places) bindings.push_back({placement.home_of[place.slot], place.offset_input});
    scalars.insert(scalars.end(), bound.scalars.begin(), bound.scalars.end());
    const int weight_input = bound.task.constant_weight ? graph.input_index(*step->record, 1) : -1;
    launches.push_back({nullptr,
                        static_cast<int>(bound.places.size()),
                        static_cast<int>(bound.scalars.size()),
                        {},
                        {},
                        weight_input,
                        step->reason});
    tasks.push_back(std::move(bound.task));
  }

  const auto kernels = kernels_for(device, tasks);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const auto scratch = [&](std::size_t bytes) -> Address {
      if (bytes == 0) return {};
      homes.push_back({.bytes = bytes, .first_step = i, .last_step = i});
      return {static_cast<int>(homes.size()) - 1};
    };
    Launch& launch = launches[i];
    const Kernel& kernel = *(launch.kernel = kernels[i]);
    launch.workspace = scratch(kernel.info.workspace_bytes);
    if (launch.constant_weight < 0) launch.packed = scratch(kernel.info.packed_bytes);
    most_algorithms = std::max(most_algorithms, kernel.algorithm_count);
    untuned |= kernel.untuned.has_value();
  }
  lay_out_arena(*this);
  weight = 8 + launches.size() / 8 + std::unordered_set(kernels.begin(), kernels.end()).size();
  replayable = !device.is_host() && device.api.replay != nullptr && launches.size() >= 4;
  if (!device.is_host()) forward_launches = count_forward(placement.steps);
}

}  // namespace volute::runtime
