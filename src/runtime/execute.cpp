#include "runtime/execute.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/fail.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/profiler.hpp"
#include "runtime/settings.hpp"
#include "runtime/tuning.hpp"

namespace volute::runtime {
namespace {

constexpr int runs_before_tuning = 2;
constexpr std::size_t least_fenced_launches = 8;

// Reads who holds each value, and adds that to the hash.
std::vector<Hold> holds_of(const Trace& trace, Hash& hash) {
  std::vector<Hold> holds;
  holds.reserve(trace.slots.size());
  std::uint64_t word = 0;
  for (const Slot& slot : trace.slots) {
    const Value& value = *slot.value;
    Hold hold = Hold::held;
    if (value.unique()) {
      if (slot.record >= 0 || value.memory.owned()) hold = Hold::none;
    } else if (slot.record >= 0 && value.handles.load(std::memory_order_acquire) == 0) {
      hold = Hold::saved;
    }
    holds.push_back(hold);
    word = word * 4 + static_cast<std::uint64_t>(hold);
    if (holds.size() % 32 == 0) hash.add(word);
  }
  hash.add(word);
  return holds;
}

std::unique_ptr<Trace> recipe_of(const Trace& trace, const Deferral& deferral) {
  auto recipe = std::make_unique<Trace>();
  std::map<int, int> renumbered;
  const auto number = [&](int slot, bool stored) {
    const auto [entry, added] = renumbered.try_emplace(slot, static_cast<int>(renumbered.size()));
    if (added) recipe->slots.push_back(stored ? trace.slots[slot] : Slot{});
    return entry->second;
  };
  for (const int index : deferral.records) {
    Record& record = recipe->records.emplace_back(trace.records[index]);
    const std::span<const Input> inputs = trace.inputs_of(record);
    record.first_input = static_cast<int>(recipe->inputs.size());
    for (Input input : inputs) {
      if (input.slot >= 0) input.slot = number(input.slot, true);
      recipe->inputs.push_back(input);
    }
    record.slot = number(record.slot, false);
  }
  return recipe;
}

// One run of a plan, with all the memory that it needs.
class Run {
 public:
  Run(DeviceState& device, const Trace& trace, const Plan& plan) : device_(device), trace_(trace), plan_(plan) {
    arena_ = device.allocator.allocate(plan.arena_bytes, Purpose::scratch);
    starts_.reserve(plan.homes.size());
    for (std::size_t i = 0; i < plan.homes.size(); ++i) {
      const Home& home = plan.homes[i];
      if (is_in_arena(home)) {
        starts_.push_back(arena_.at(plan.arena_offsets[i]));
      } else if (home.input >= 0) {
        starts_.push_back(value(home.input).memory.at());
      } else {
        Memory& memory = home.result >= 0 ? value(home.result).memory : apart_.emplace_back();
        starts_.push_back((memory = device.allocator.allocate(home.bytes)).at());
      }
    }
    bind_launches();
  }

  [[nodiscard]] std::span<const vl_launch> launches() const { return launches_; }

  // Hands the results to their values.
  void finish() {
    for (auto& [weight, packed] : newly_packed_) weight->add_derivative(std::move(packed));
    for (const Home& home : plan_.homes) {
      if (home.result < 0) continue;
      Memory& memory = value(home.result).memory;
      if (home.input >= 0) memory = std::move(value(home.input).memory);
      memory.quiet_from = home.last_write < plan_.forward_launches ? forward_end : end;
    }
    for (const Deferral& deferral : plan_.deferrals) value(deferral.slot).recipe = recipe_of(trace_, deferral);
  }

  // After a launch has failed, an input that was to be overwritten may have been.
  void spoil_reused_inputs(std::span<const Hold> holds, const char* failure) {
    for (const Home& home : plan_.homes) {
      if (home.input >= 0 && home.result >= 0 && holds[home.input] == Hold::none) {
        value(home.input).failure = std::make_shared<const std::string>(failure);
      }
    }
  }

  // Where the stream stood after the forward launches, and after all.
  Position forward_end = std::numeric_limits<Position>::max();
  Position end = forward_end;

 private:
  [[nodiscard]] Value& value(int slot) const { return *trace_.slots[slot].value; }

  [[nodiscard]] vl_binding locate(const Plan::Address& address) const {
    if (address.home < 0) return {};
    vl_binding binding = starts_[address.home];
    if (address.offset_input < 0) return binding;
    const Input& input = trace_.inputs[address.offset_input];
    binding.offset += static_cast<std::size_t>(input.layout.offset) * size_of(trace_.slots[input.slot].dtype);
    return binding;
  }

  void bind_launches() {
    bindings_.reserve(plan_.bindings.size());
    scalars_.reserve(plan_.scalars.size());
    launches_.reserve(plan_.launches.size());
    for (const Plan::Address& address : plan_.bindings) bindings_.push_back(locate(address));
    for (const int input : plan_.scalars) scalars_.push_back(trace_.inputs[input].number);
    const vl_binding* bindings = bindings_.data();
    const vl_scalar* scalars = scalars_.data();
    for (const Plan::Launch& launch : plan_.launches) {
      const Kernel& kernel = *launch.kernel;
      launches_.push_back({kernel.handle.get(), bindings, launch.binding_count, scalars, launch.scalar_count,
                           locate(launch.workspace), locate(launch.packed),
                           static_cast<std::int32_t>(kernel.info.packed_bytes > 0)});
      if (launch.constant_weight >= 0 && kernel.info.packed_bytes > 0)
        keep_packed(launches_.back(), kernel, trace_.inputs[launch.constant_weight]);
      bindings += launch.binding_count;
      scalars += launch.scalar_count;
    }
  }

  void keep_packed(vl_launch& launch, const Kernel& kernel, const Input& weight) {
    const Layout& layout = weight.layout;
    const std::uint64_t key = Hash()
                                  .add(kernel.info.packing, kernel.info.packed_bytes, layout.offset)
                                  .add_each(layout.shape)
                                  .add_each(layout.strides)
                                  .value();
    std::shared_ptr<Memory> packed = value(weight.slot).find_derivative(key).packed;
    launch.pack = static_cast<std::int32_t>(!packed);
    for (const auto& [owner, earlier] : newly_packed_) {
      if (owner == &value(weight.slot) && earlier.key == key)
        std::tie(packed, launch.pack) = std::pair(earlier.packed, 0);
    }
    if (!packed) {
      packed = std::make_shared<Memory>(device_.allocator.allocate(kernel.info.packed_bytes));
      newly_packed_.push_back({&value(weight.slot), {key, {}, packed}});
    }
    launch.packed = packed->at();
    packed_.push_back(std::move(packed));
  }

  DeviceState& device_;
  const Trace& trace_;
  const Plan& plan_;
  Memory arena_;
  std::vector<Memory> apart_;
  std::vector<std::shared_ptr<Memory>> packed_;
  std::vector<std::pair<Value*, Derivative>> newly_packed_;
  std::vector<vl_binding> starts_;  // By home.
  std::vector<vl_binding> bindings_;
  std::vector<vl_scalar> scalars_;
  std::vector<vl_launch> launches_;
};

using Launches = std::span<const vl_launch>;

std::array<Launches, 2> parts_of(const Plan& plan, Launches launches) {
  return {launches.first(plan.forward_launches), launches.subspan(plan.forward_launches)};
}

void capture(DeviceState& device, Plan& plan, Launches launches) {
  for (const auto& [sequence, part] : std::views::zip(plan.sequences, parts_of(plan, launches))) {
    if (part.empty()) continue;
    sequence = device.stream().capture(part);
    if (sequence) continue;
    plan.replayable = false;
    return log_line(LogLevel::info, "a plan of {} kernels is not replayed: {}", launches.size(),
                    device.api.last_error());
  }
  plan.captured = true;
}

// Returns the position after the forward launches.
Position launch_parts(DeviceState& device, const Plan& plan, Launches launches) {
  Stream& stream = device.stream();
  Position forward_end = 0;
  for (const auto& [sequence, part] : std::views::zip(plan.sequences, parts_of(plan, launches))) {
    forward_end = device.position;
    if (part.empty()) continue;
    if (plan.captured) {
      stream.replay(*sequence, part);
    } else {
      for (const vl_launch& launch : part) stream.run(launch);
    }
    if (part.size() >= least_fenced_launches) stream.add_fence();
  }
  return forward_end;
}

// Returns whether the plan has been tuned, and so should be made again.
bool launch_all(DeviceState& device, Plan& plan, Run& run) {
  const Launches launches = run.launches();
  const auto lock = device.stream().lock();
  const int earlier_runs = plan.runs.load() < (1 << 30) ? plan.runs++ : plan.runs.load();
  const bool may_change = !settings().frozen;
  const bool capturable = plan.replayable && !plan.captured;
  if (plan.untuned || capturable) ++this_thread().unsettled_flushes;
  if (plan.untuned && may_change && earlier_runs >= runs_before_tuning && !plan.being_tuned.exchange(true)) {
    run_and_tune(device, plan, launches);
    return true;
  }
  if (capturable && !plan.untuned && may_change && earlier_runs > 0) capture(device, plan, launches);

  Profiler* profiler = Profiler::active();
  // A replay hides its kernels, so the profiler takes every other run apart.
  if (profiler != nullptr && (!plan.captured || earlier_runs % 2 != 0)) {
    profiler->time_launches(device, plan, launches);
    return false;
  }
  const auto launch = [&] { run.forward_end = launch_parts(device, plan, launches); };
  profiler != nullptr ? profiler->time_replay(device, plan, launch) : launch();
  if (plan.captured) ++device.counts.replays;
  run.end = device.position;
  return false;
}

std::shared_ptr<Plan> make_plan(DeviceState& device, const Trace& trace, std::span<const Hold> holds) {
  auto plan = std::make_shared<Plan>(trace, holds, device);
  ++device.counts.plans_built;
  ++this_thread().unsettled_flushes;
  if (!logs(LogLevel::debug)) return plan;
  std::string lines = text("plan for {}: {} records in {} kernels, {} bytes of temporaries", Device(device),
                           trace.records.size(), plan->launches.size(), plan->arena_bytes);
  for (const Plan::Launch& launch : plan->launches) {
    lines += text("\n  {} [{}] {}", launch.kernel->work.name, launch.kernel->algorithm, launch.reason);
  }
  write_log(LogLevel::debug, lines);
  return plan;
}

}  // namespace

void execute(DeviceState& device, const Trace& trace, Hash hash) {
  const std::vector<Hold> holds = holds_of(trace, hash);
  device.counts.records += std::ssize(trace.records);
  const auto is_wanted = [&](const Record& record) { return holds[record.slot] != Hold::none || record.taps >= 0; };
  if (std::none_of(trace.records.rbegin(), trace.records.rend(), is_wanted)) return;

  const std::uint64_t key = hash.add(settings().fingerprint()).value();
  std::shared_ptr<Plan> plan = device.plans.find(key);
  if (!plan) {
    plan = make_plan(device, trace, holds);
    device.plans.put(key, plan, plan->weight);
  }
  for (int most = settings().most_algorithms; most < plan->most_algorithms;) {
    if (settings().most_algorithms.compare_exchange_weak(most, plan->most_algorithms)) break;
  }

  Run run(device, trace, *plan);
  try {
    if (launch_all(device, *plan, run)) device.plans.put(key, nullptr);
  } catch (const std::exception& error) {
    run.spoil_reused_inputs(holds, error.what());
    throw;
  }
  device.counts.kernels += std::ssize(plan->launches);
  run.finish();
}

}  // namespace volute::runtime
