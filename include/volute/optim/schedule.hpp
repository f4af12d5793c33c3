// Learning rates that change as training goes on.
#pragma once

#include <volute/optim/optimizer.hpp>

#include <cstdint>
#include <functional>
#include <vector>

namespace volute::optim {

/// Sets each group's rate from the one that it started with and the number of steps so far: at once, and at each
/// step(). The optimizer must stay where it is. The schedules below add no members, so any fits in a Schedule.
class VOLUTE_API Schedule {
 public:
  using Curve = std::function<double(double initial_rate, std::int64_t step)>;

  /// `momentum`, if given, sets the momentum too, or Adam's first beta. Its first argument is the present one.
  Schedule(Optimizer& optimizer, Curve rate, Curve momentum = {});

  /// Call it after the optimizer's step, or after each epoch.
  void step();
  [[nodiscard]] std::int64_t steps() const { return steps_; }

  /// The number of steps so far, as "last_epoch".
  [[nodiscard]] TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state);

 protected:
  Schedule(const std::vector<Schedule>& schedules, const std::vector<std::int64_t>& milestones);

 private:
  void apply() const;

  Optimizer* optimizer_;
  Curve rate_;
  Curve momentum_;
  std::int64_t steps_ = 0;
};

/// Multiplies the initial rate by a function of the step.
struct VOLUTE_API LambdaLR : Schedule {
  LambdaLR(Optimizer& optimizer, std::function<double(std::int64_t step)> factor);
};

/// Multiplies the rate by gamma every `step_size` steps.
struct VOLUTE_API StepLR : Schedule {
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);
};

/// Multiplies the rate by gamma at each milestone.
struct VOLUTE_API MultiStepLR : Schedule {
  MultiStepLR(Optimizer& optimizer, std::vector<std::int64_t> milestones, double gamma = 0.1);
};

/// Multiplies the rate by gamma at each step.
struct VOLUTE_API ExponentialLR : StepLR {
  ExponentialLR(Optimizer& optimizer, double gamma) : StepLR(optimizer, 1, gamma) {}
};

/// Follows half a cosine down to `eta_min`, which it reaches after `t_max` steps.
struct VOLUTE_API CosineAnnealingLR : Schedule {
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t t_max, double eta_min = 0);
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;
};

/// A warm-up: the rate's factor follows a straight line, and then stays.
struct VOLUTE_API LinearLR : Schedule {
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

/// The curve along which OneCycleLR rises and falls.
enum class Anneal : std::uint8_t { cos, linear };

struct OneCycleLROptions {
  double pct_start = 0.3;  ///< The share of the steps in which the rate rises.
  Anneal anneal_strategy = Anneal::cos;
  bool cycle_momentum = true;  ///< Moves the momentum, or Adam's first beta, the other way.
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  double div_factor = 25;         ///< The peak rate over the first.
  double final_div_factor = 1e4;  ///< The first rate over the last.
};

/// Rises to `max_lr`, falls almost to zero at `total_steps`, and stays there.
struct VOLUTE_API OneCycleLR : Schedule {
  OneCycleLR(Optimizer& optimizer, double max_lr, std::int64_t total_steps, const OneCycleLROptions& options = {});
};

/// Runs schedules of one optimizer in turn, such as a warm-up and then a cosine. Each but the first starts at a
/// milestone, and counts its steps from there.
struct VOLUTE_API SequentialLR : Schedule {
  SequentialLR(const std::vector<Schedule>& schedules, const std::vector<std::int64_t>& milestones)
      : Schedule(schedules, milestones) {}
};

}  // namespace volute::optim
