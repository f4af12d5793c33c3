// What all optimizers have in common: groups of parameters, and the state that is kept for each.
#pragma once

#include <volute/cell.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace volute::optim {

/// Updates parameters from their gradients. Those that are frozen or have no gradient stay as they are.
/// State is kept in f32 or better, and follows a parameter that moves to another device.
class VOLUTE_API Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates each parameter once, and starts this thread's queued ops.
  void step();
  /// Clears the gradients.
  void zero_grad() const;

  /// The parameters of all groups, in order.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  [[nodiscard]] std::size_t group_count() const;

  [[nodiscard]] double learning_rate(std::size_t group = 0) const;
  /// Sets the rate of one group, or of all.
  void set_learning_rate(double rate, std::optional<std::size_t> group = {});

  /// A snapshot of each group's rate and momentum, and of each parameter's state, under keys such as
  /// "param_groups.0.lr" and "state.3.exp_avg". Other options are not in it.
  [[nodiscard]] TensorMap state_dict() const;
  /// Takes the state_dict of an optimizer of this kind over parameters like these, or throws and changes nothing.
  void load_state_dict(const TensorMap& state);

 protected:
  /// One parameter's part in a step. Its tensors are in f32 or better.
  struct Update {
    const Parameter& parameter;
    Tensor value;
    Tensor gradient;
    const std::vector<Buffer>& state;  ///< By the places of state_names. Each starts as zeros.
  };

  /// The options of a group that schedules change.
  struct Tunable {
    double& learning_rate;
    double& momentum;
  };

  /// Names each tensor that the optimizer may keep for a parameter.
  explicit Optimizer(std::vector<std::string> state_names);
  /// A parameter that is listed twice counts once, and one that another group has is refused.
  void add_group(const std::vector<Parameter>& parameters);
  /// Throws unless there is such a group.
  void expect_group(std::size_t group) const;

 private:
  friend class Schedule;
  struct Slot;
  struct Group;

  /// Whether a group's options call for the state at this place in state_names.
  [[nodiscard]] virtual bool keeps(std::size_t group, std::size_t state) const = 0;
  /// Whether they call for a count of each parameter's steps.
  [[nodiscard]] virtual bool counts_steps(std::size_t group) const = 0;
  /// Updates parameters that share a device, a dtype and a number of steps. `step` counts from 1, in that dtype.
  virtual void update(std::size_t group, const Tensor& step, const std::vector<Update>& updates) const = 0;
  [[nodiscard]] virtual Tunable tunable(std::size_t group) const = 0;
  [[nodiscard]] double initial_learning_rate(std::size_t group);

  void prepare_state();
  void step_group(std::size_t group);

  std::vector<std::string> state_names_;
  std::vector<Group> groups_;
};

/// An optimizer with options for each group.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  /// Adds a group. To vary the first group's options, start from a copy of options().
  void add_param_group(const std::vector<Parameter>& parameters, const Options& options) {
    check(options);
    add_group(parameters);
    options_.push_back(std::make_unique<Options>(options));
  }

  /// A group's options, which may be changed between steps.
  [[nodiscard]] Options& options(std::size_t group = 0) const {
    expect_group(group);
    return *options_[group];
  }

 protected:
  using Optimizer::Optimizer;

 private:
  /// Throws if an option is out of range.
  virtual void check(const Options& options) const = 0;

  std::vector<std::unique_ptr<Options>> options_;
};

}  // namespace volute::optim
