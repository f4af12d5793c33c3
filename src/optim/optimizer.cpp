#include <volute/optim/optimizer.hpp>
#include <volute/runtime.hpp>

#include <algorithm>
#include <set>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::optim {

struct Optimizer::Slot {
  [[nodiscard]] bool is_active() const { return parameter.requires_grad() && parameter.grad().defined(); }

  Parameter parameter;
  std::vector<Buffer> state;
  Buffer steps;  ///< On the device, which may skip a step. Parameters that always step together share one.
};

struct Optimizer::Group {
  std::vector<Slot> slots;
  std::optional<double> initial_rate;
};

namespace {

Tensor blank_state(const Tensor& parameter) { return zeros_like(parameter).to(wide(parameter.dtype())); }

// Parameters with equal keys are updated together.
using Cohort = std::tuple<const void*, const void*, DType>;

Cohort cohort_of(const Buffer& steps, const Tensor& parameter) {
  return {steps.identity(), &parameter.device().state(), wide(parameter.dtype())};
}

}  // namespace

Optimizer::Optimizer(std::vector<std::string> state_names) : state_names_(std::move(state_names)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_group(const std::vector<Parameter>& parameters) {
  require(!parameters.empty() || !groups_.empty(),
          "optimizer: there are no parameters; does the model name its members with VOLUTE_MEMBERS?");
  std::set<const void*> others;
  std::set<const void*> own;
  for (const Parameter& parameter : this->parameters()) others.insert(parameter.identity());
  Group group;
  for (const Parameter& parameter : parameters) {
    require(parameter.defined(), "optimizer: a parameter is undefined");
    require(!others.contains(parameter.identity()), "optimizer: a parameter of shape {} is in another group already",
            parameter.shape());
    if (own.insert(parameter.identity()).second)
      group.slots.push_back({parameter, std::vector<Buffer>(state_names_.size()), {}});
  }
  groups_.push_back(std::move(group));
}

void Optimizer::expect_group(std::size_t group) const {
  require(group < groups_.size(), "optimizer: there is no group {} among {}", group, groups_.size());
}

// Making a cell flushes, so all are made before the first update is queued.
void Optimizer::prepare_state() {
  std::vector<std::pair<Buffer*, Tensor>> fresh;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    std::map<Cohort, std::vector<Slot*>> stepping;
    std::map<const void*, std::size_t> sharers;
    for (Slot& slot : groups_[group].slots) {
      ++sharers[slot.steps.identity()];
      if (!slot.is_active()) continue;
      const Tensor value = slot.parameter;
      if (counts_steps(group)) stepping[cohort_of(slot.steps, value)].push_back(&slot);
      for (std::size_t i = 0; i < state_names_.size(); ++i) {
        if (!keeps(group, i)) continue;
        const Tensor old = slot.state[i];
        if (!old.defined() || old.shape() != value.shape()) {
          fresh.emplace_back(&slot.state[i], blank_state(value));
        } else if (old.device() != value.device() || old.dtype() != wide(value.dtype())) {
          fresh.emplace_back(&slot.state[i], nn::conformed(old, blank_state(value)));
        }
      }
    }
    for (const auto& [cohort, slots] : stepping) {
      const Tensor old = slots[0]->steps;
      const Device device = slots[0]->parameter.value().device();
      if (old.defined() && old.device() == device && slots.size() == sharers[std::get<0>(cohort)]) continue;
      const Buffer own(old.defined() ? old.to(device) : zeros({}, {DType::i64, device}));
      for (Slot* slot : slots) slot->steps = own;
    }
  }
  for (const auto& [cell, value] : fresh) *cell = Buffer(value);
}

void Optimizer::step_group(std::size_t group) {
  std::vector<std::tuple<Cohort, Buffer, std::vector<Update>>> cohorts;
  for (const Slot& slot : groups_[group].slots) {
    if (!slot.is_active()) continue;
    const Tensor value = slot.parameter;
    const Cohort key = cohort_of(slot.steps, value);
    auto found = std::ranges::find(cohorts, key, [](const auto& cohort) { return std::get<Cohort>(cohort); });
    if (found == cohorts.end()) found = cohorts.insert(found, {key, slot.steps, {}});
    std::get<2>(*found).push_back({slot.parameter, wide(value), wide(slot.parameter.grad()), slot.state});
  }
  for (const auto& [key, steps, updates] : cohorts) {
    const Tensor count = counts_steps(group) ? steps + 1 : Tensor();
    if (count.defined()) steps.update(count);
    update(group, count.defined() ? count.to(updates[0].value.dtype()) : count, updates);
  }
}

void Optimizer::step() {
  const NoGrad no_grad;
  prepare_state();
  for (std::size_t group = 0; group < groups_.size(); ++group) step_group(group);
  flush();
}

void Optimizer::zero_grad() const {
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) slot.parameter.set_grad({});
  }
}

std::vector<Parameter> Optimizer::parameters() const {
  std::vector<Parameter> result;
  for (const Group& group : groups_) {
    for (const Slot& slot : group.slots) result.push_back(slot.parameter);
  }
  return result;
}

std::size_t Optimizer::group_count() const { return groups_.size(); }
double Optimizer::learning_rate(std::size_t group) const { return tunable(group).learning_rate; }

void Optimizer::set_learning_rate(double rate, std::optional<std::size_t> group) {
  require(rate >= 0, "optimizer: expected a learning rate that is not negative, not {}", rate);
  for (std::size_t i = group.value_or(0); i < (group ? *group + 1 : groups_.size()); ++i)
    tunable(i).learning_rate = rate;
}

double Optimizer::initial_learning_rate(std::size_t group) {
  std::optional<double>& rate = groups_[group].initial_rate;
  return rate ? *rate : rate.emplace(learning_rate(group));
}

TensorMap Optimizer::state_dict() const {
  TensorMap state;
  std::size_t number = 0;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    const auto add = [&](const char* name, double value) {
      state[text("param_groups.{}.{}", group, name)] = tensor(std::vector{value}, {});
    };
    add("lr", tunable(group).learning_rate);
    add("momentum", tunable(group).momentum);
    if (const auto& rate = groups_[group].initial_rate) add("initial_lr", *rate);
    for (const Slot& slot : groups_[group].slots) {
      if (slot.steps.defined()) state[text("state.{}.step", number)] = slot.steps;
      for (std::size_t i = 0; i < state_names_.size(); ++i) {
        if (slot.state[i].defined()) state[text("state.{}.{}", number, state_names_[i])] = slot.state[i];
      }
      ++number;
    }
  }
  return state;
}

void Optimizer::load_state_dict(const TensorMap& state) {
  // New cells take the values, and replace the old ones only once all have loaded.
  std::vector<Group> loaded = groups_;
  std::vector<nn::Named<Buffer>> cells;
  const auto cell_for = [&](const std::string& key, const Tensor& model, bool required = false) {
    return required || state.contains(key) ? cells.emplace_back(nn::Named<Buffer>{key, Buffer(model)}).value : Buffer();
  };
  std::vector<std::array<Buffer, 3>> options;
  std::size_t number = 0;
  for (std::size_t group = 0; group < loaded.size(); ++group) {
    const auto option = [&](const char* name, bool required) {
      return cell_for(text("param_groups.{}.{}", group, name), zeros({}, {.dtype = DType::f64}), required);
    };
    options.push_back({option("lr", true), option("momentum", true), option("initial_lr", false)});
    for (Slot& slot : loaded[group].slots) {
      slot.steps = cell_for(text("state.{}.step", number), zeros({}, {.dtype = DType::i64}));
      for (std::size_t i = 0; i < state_names_.size(); ++i)
        slot.state[i] = cell_for(text("state.{}.{}", number, state_names_[i]), blank_state(slot.parameter));
      ++number;
    }
  }
  nn::load_cells(cells, state, true);
  groups_ = std::move(loaded);
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    const auto& [rate, momentum, initial] = options[group];
    tunable(group).learning_rate = rate.value().item<double>();
    tunable(group).momentum = momentum.value().item<double>();
    if (initial.defined()) groups_[group].initial_rate = initial.value().item<double>();
    std::map<std::int64_t, Buffer> shared;
    for (Slot& slot : groups_[group].slots) {
      if (slot.steps.defined())
        slot.steps = shared.try_emplace(slot.steps.value().item<std::int64_t>(), slot.steps).first->second;
    }
  }
}

}  // namespace volute::optim
