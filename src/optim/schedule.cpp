#include <volute/ops/creation.hpp>
#include <volute/optim/schedule.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/common.hpp"

namespace volute::optim {
namespace {

std::int64_t positive(const char* name, std::int64_t steps) {
  require(steps > 0, "schedule: expected a positive {}, not {}", name, steps);
  return steps;
}

double ratio(std::int64_t step, std::int64_t steps) { return static_cast<double>(step) / static_cast<double>(steps); }

double half_cosine(double from, double to, double progress) {
  return std::lerp(to, from, (1 + std::cos(std::numbers::pi * progress)) / 2);
}

Schedule::Curve one_cycle(double first, double peak, double last, std::int64_t total_steps,
                          const OneCycleLROptions& options) {
  require(options.pct_start >= 0 && options.pct_start <= 1, "OneCycleLR: expected pct_start from 0 to 1, not {}",
          options.pct_start);
  const auto end = static_cast<double>(positive("total_steps", total_steps) - 1);
  const double turn = options.pct_start * (end + 1) - 1;
  return [=, linear = options.anneal_strategy == Anneal::linear](double /*initial_rate*/, std::int64_t step) {
    const double now = std::min(static_cast<double>(step), end);
    const auto anneal = [&](double from, double to, double start, double stop) {
      const double progress = stop > start ? (now - start) / (stop - start) : 1;
      return linear ? std::lerp(from, to, progress) : half_cosine(from, to, progress);
    };
    return now <= turn ? anneal(first, peak, 0, turn) : anneal(peak, last, turn, end);
  };
}

Schedule::Curve one_cycle_rates(double max_lr, std::int64_t total_steps, const OneCycleLROptions& options) {
  require(max_lr >= 0, "OneCycleLR: expected a max_lr that is not negative, not {}", max_lr);
  require(options.div_factor > 0 && options.final_div_factor > 0,
          "OneCycleLR: expected a positive div_factor and final_div_factor, not {} and {}", options.div_factor,
          options.final_div_factor);
  const double first = max_lr / options.div_factor;
  return one_cycle(first, max_lr, first / options.final_div_factor, total_steps, options);
}

}  // namespace

Schedule::Schedule(Optimizer& optimizer, Curve rate, Curve momentum)
    : optimizer_(&optimizer), rate_(std::move(rate)), momentum_(std::move(momentum)) {
  apply();
}

Schedule::Schedule(const std::vector<Schedule>& schedules, const std::vector<std::int64_t>& milestones)
    : optimizer_(schedules.empty() ? nullptr : schedules[0].optimizer_) {
  require(schedules.size() == milestones.size() + 1 && std::ranges::is_sorted(milestones),
          "SequentialLR: {} schedules need one milestone fewer, in order", schedules.size());
  for (const Schedule& schedule : schedules)
    require(schedule.optimizer_ == optimizer_, "SequentialLR: the schedules have different optimizers");
  const auto in_turn = [&](Curve Schedule::* curve) {
    return [=](double value, std::int64_t step) {
      const auto passed = std::ranges::upper_bound(milestones, step) - milestones.begin();
      const Curve& current = schedules[passed].*curve;
      return current ? current(value, passed > 0 ? step - milestones[passed - 1] : step) : value;
    };
  };
  rate_ = in_turn(&Schedule::rate_);
  momentum_ = in_turn(&Schedule::momentum_);
  apply();
}

void Schedule::step() {
  ++steps_;
  apply();
}

void Schedule::apply() const {
  for (std::size_t group = 0; group < optimizer_->group_count(); ++group) {
    const auto [rate, momentum] = optimizer_->tunable(group);
    rate = rate_(optimizer_->initial_learning_rate(group), steps_);
    if (momentum_) momentum = momentum_(momentum, steps_);
  }
}

TensorMap Schedule::state_dict() const { return {{"last_epoch", tensor(std::vector{steps_}, {})}}; }

void Schedule::load_state_dict(const TensorMap& state) {
  const Buffer steps(full({}, 0));
  nn::load_cells({{"last_epoch", steps}}, state, true);
  steps_ = steps.value().item<std::int64_t>();
  apply();
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(std::int64_t)> factor)
    : Schedule(optimizer,
               [factor = std::move(factor)](double rate, std::int64_t step) { return rate * factor(step); }) {}

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma)
    : Schedule(optimizer, [gamma, size = positive("step_size", step_size)](double rate, std::int64_t step) {
        return rate * std::pow(gamma, std::floor(ratio(step, size)));
      }) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, double gamma)
    : Schedule(optimizer, [gamma, milestones = std::move(milestones)](double rate, std::int64_t step) {
        return rate * std::pow(gamma, std::ranges::count_if(milestones,
                                                            [&](std::int64_t milestone) { return milestone <= step; }));
      }) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min)
    : Schedule(optimizer, [eta_min, steps = positive("t_max", t_max)](double rate, std::int64_t step) {
        return half_cosine(rate, eta_min, ratio(step, steps));
      }) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : Schedule(optimizer,
               [options, steps = positive("total_iters", options.total_iters)](double rate, std::int64_t step) {
                 return rate * std::lerp(options.start_factor, options.end_factor, ratio(std::min(step, steps), steps));
               }) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, std::int64_t total_steps, const OneCycleLROptions& options)
    : Schedule(optimizer, one_cycle_rates(max_lr, total_steps, options),
               options.cycle_momentum
                   ? one_cycle(options.max_momentum, options.base_momentum, options.max_momentum, total_steps, options)
                   : Curve()) {}

}  // namespace volute::optim
