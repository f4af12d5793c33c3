#include <volute/ops/elementwise.hpp>
#include <volute/optim/rules.hpp>

#include <cmath>

#include "core/fail.hpp"

namespace volute::optim {
namespace {

void expect_not_negative(const char* optimizer, std::initializer_list<std::pair<const char*, double>> options) {
  for (const auto& [name, value] : options)
    require(value >= 0, "{}: expected a {} that is not negative, not {}", optimizer, name, value);
}

Tensor decayed(const Tensor& gradient, const Tensor& value, double weight_decay) {
  return weight_decay != 0 ? fma(value, weight_decay, gradient) : gradient;
}

// Puts a value in a cell, and passes it on.
Tensor kept(const Buffer& cell, const Tensor& value) {
  cell.update(value);
  return value;
}

// 1 - beta^step.
Tensor correction(double beta, const Tensor& step) { return -expm1(step * std::log(beta)); }

}  // namespace

SGD::SGD(const std::vector<Parameter>& parameters, const SGDOptions& options) : OptimizerWith({"momentum_buffer"}) {
  add_param_group(parameters, options);
}

void SGD::check(const SGDOptions& options) const {
  expect_not_negative("SGD", {{"learning rate", options.learning_rate},
                              {"momentum", options.momentum},
                              {"weight decay", options.weight_decay}});
  require(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
          "SGD: Nesterov's form needs momentum and no dampening");
}

bool SGD::keeps(std::size_t group, std::size_t /*state*/) const { return options(group).momentum != 0; }
bool SGD::counts_steps(std::size_t group) const { return keeps(group, 0) && options(group).dampening != 0; }
Optimizer::Tunable SGD::tunable(std::size_t group) const {
  return {options(group).learning_rate, options(group).momentum};
}

void SGD::update(std::size_t group, const Tensor& step, const std::vector<Update>& updates) const {
  const SGDOptions& set = options(group);
  // The first step is not dampened.
  const Tensor share = step.defined() ? 1 - (step > 1).to(step.dtype()) * set.dampening : Tensor();
  for (const auto& [parameter, value, gradient, state] : updates) {
    Tensor direction = decayed(gradient, value, set.weight_decay);
    if (set.momentum != 0) {
      const Tensor velocity =
          kept(state[0], fma(state[0], set.momentum, share.defined() ? direction * share : direction));
      direction = set.nesterov ? fma(velocity, set.momentum, direction) : velocity;
    }
    parameter.update(fma(direction, -set.learning_rate, value));
  }
}

template <bool Decoupled>
AdamOf<Decoupled>::AdamOf(const std::vector<Parameter>& parameters, const AdamOptionsOf<Decoupled>& options)
    : OptimizerWith<AdamOptionsOf<Decoupled>>({"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}) {
  this->add_param_group(parameters, options);
}

template <bool Decoupled>
void AdamOf<Decoupled>::check(const AdamOptionsOf<Decoupled>& options) const {
  expect_not_negative(
      "Adam", {{"learning rate", options.learning_rate}, {"eps", options.eps}, {"weight decay", options.weight_decay}});
  for (const double beta : options.betas)
    require(beta >= 0 && beta < 1, "Adam: expected betas from 0 to below 1, not {}", beta);
}

template <bool Decoupled>
bool AdamOf<Decoupled>::keeps(std::size_t group, std::size_t state) const {
  return state < 2 || this->options(group).amsgrad;
}

template <bool Decoupled>
bool AdamOf<Decoupled>::counts_steps(std::size_t /*group*/) const {
  return true;
}

template <bool Decoupled>
Optimizer::Tunable AdamOf<Decoupled>::tunable(std::size_t group) const {
  return {this->options(group).learning_rate, this->options(group).betas[0]};
}

template <bool Decoupled>
void AdamOf<Decoupled>::update(std::size_t group, const Tensor& step,
                               const std::vector<Optimizer::Update>& updates) const {
  const AdamOptionsOf<Decoupled>& set = this->options(group);
  const auto [beta1, beta2] = set.betas;
  const Tensor stride = -set.learning_rate / correction(beta1, step);
  const Tensor unbiasing = rsqrt(correction(beta2, step));
  for (const auto& [parameter, value, raw, state] : updates) {
    const Tensor gradient = decayed(raw, value, Decoupled ? 0 : set.weight_decay);
    const Tensor mean = kept(state[0], lerp(state[0], gradient, 1 - beta1));
    Tensor power = kept(state[1], lerp(state[1], square(gradient), 1 - beta2));
    if (set.amsgrad) power = kept(state[2], maximum(state[2], power));
    const Tensor start =
        Decoupled && set.weight_decay != 0 ? value * (1 - set.learning_rate * set.weight_decay) : value;
    parameter.update(fma(mean / fma(sqrt(power), unbiasing, set.eps), stride, start));
  }
}

template class AdamOf<false>;
template class AdamOf<true>;

RMSprop::RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options)
    : OptimizerWith({"square_avg", "momentum_buffer", "grad_avg"}) {
  add_param_group(parameters, options);
}

void RMSprop::check(const RMSpropOptions& options) const {
  expect_not_negative("RMSprop", {{"learning rate", options.learning_rate},
                                  {"smoothing", options.alpha},
                                  {"eps", options.eps},
                                  {"weight decay", options.weight_decay},
                                  {"momentum", options.momentum}});
}

bool RMSprop::keeps(std::size_t group, std::size_t state) const {
  return std::array{true, options(group).momentum != 0, options(group).centered}[state];
}
bool RMSprop::counts_steps(std::size_t /*group*/) const { return false; }
Optimizer::Tunable RMSprop::tunable(std::size_t group) const {
  return {options(group).learning_rate, options(group).momentum};
}

void RMSprop::update(std::size_t group, const Tensor& /*step*/, const std::vector<Update>& updates) const {
  const RMSpropOptions& set = options(group);
  for (const auto& [parameter, value, raw, state] : updates) {
    const Tensor gradient = decayed(raw, value, set.weight_decay);
    Tensor power = kept(state[0], lerp(state[0], square(gradient), 1 - set.alpha));
    if (set.centered) power -= square(kept(state[2], lerp(state[2], gradient, 1 - set.alpha)));
    Tensor direction = gradient / (sqrt(power) + set.eps);
    if (set.momentum != 0) direction = kept(state[1], fma(state[1], set.momentum, direction));
    parameter.update(fma(direction, -set.learning_rate, value));
  }
}

}  // namespace volute::optim
