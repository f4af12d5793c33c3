#include <volute/ops/reduce.hpp>
#include <volute/optim/gradients.hpp>

#include <cmath>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::optim {
namespace {

void change_grads(const std::vector<Parameter>& parameters, const std::function<Tensor(const Tensor&)>& change) {
  for (const Parameter& parameter : parameters) {
    if (const Tensor gradient = parameter.grad(); gradient.defined()) parameter.set_grad(change(gradient));
  }
}

}  // namespace

Tensor grad_norm(const std::vector<Parameter>& parameters, double norm_type) {
  require(norm_type > 0, "grad_norm: expected a positive order, not {}", norm_type);
  const bool greatest = std::isinf(norm_type);
  Tensor total;
  for (const Parameter& parameter : parameters) {
    const Tensor gradient = parameter.grad();
    if (!gradient.defined() || gradient.numel() == 0) continue;
    const Tensor size = abs(wide(gradient));
    const Tensor part = greatest ? size.max() : pow(size, norm_type).sum();
    total = !total.defined() ? part
            : greatest       ? maximum(total, part.to(total.device()))
                             : total + part.to(total.device());
  }
  if (!total.defined()) return zeros({});
  return greatest ? total : pow(total, 1 / norm_type);
}

Ignorable clip_grad_norm(const std::vector<Parameter>& parameters, double max_norm, double norm_type) {
  require(max_norm >= 0, "clip_grad_norm: expected a limit that is not negative, not {}", max_norm);
  const Tensor total = grad_norm(parameters, norm_type);
  const Tensor factor = minimum(max_norm / (total + 1e-6), 1);
  change_grads(parameters, [&](const Tensor& gradient) { return gradient * factor.to(gradient.device()); });
  return {total};
}

void clip_grad_value(const std::vector<Parameter>& parameters, double limit) {
  require(limit >= 0, "clip_grad_value: expected a limit that is not negative, not {}", limit);
  change_grads(parameters, [&](const Tensor& gradient) { return clamp(gradient, -limit, limit); });
}

GradScaler::GradScaler(const GradScalerOptions& options)
    : options_(options), scale_(full({}, options.init_scale)), clean_steps_(full({}, 0)) {
  require(
      options.init_scale > 0 && options.growth_factor > 1 && options.backoff_factor > 0 && options.backoff_factor < 1,
      "GradScaler: expected a positive scale, a growth factor over 1 and a backoff factor under 1");
}

Tensor GradScaler::scale(const Tensor& loss) {
  if (!options_.enabled) return loss;
  if (const Device device = loss.device(); scale_.value().device() != device) {
    nn::assign_all({{scale_, scale_.value().to(device)}, {clean_steps_, clean_steps_.value().to(device)}});
  }
  return wide(loss) * scale_;
}

void GradScaler::unscale(const Optimizer& optimizer) {
  if (!options_.enabled) return;
  require(!unscaled_.contains(&optimizer), "GradScaler: these gradients have been unscaled already");
  const Tensor factor = 1 / scale_;
  Tensor finite = full({}, true, {.device = factor.device()});
  change_grads(optimizer.parameters(), [&](const Tensor& gradient) {
    finite = finite & all(isfinite(gradient)).to(factor.device());
    return gradient * factor.to(gradient.device());
  });
  unscaled_[&optimizer] = finite;
  all_finite_ = all_finite_.defined() ? all_finite_ & finite : finite;
}

void GradScaler::step(Optimizer& optimizer) {
  if (!options_.enabled) return optimizer.step();
  if (!unscaled_.contains(&optimizer)) unscale(optimizer);
  const UpdateIf finite(unscaled_.extract(&optimizer).mapped());
  optimizer.step();
}

void GradScaler::update() {
  if (!options_.enabled) return;
  require(all_finite_.defined(), "GradScaler: update comes after step");
  const Tensor finite = std::exchange(all_finite_, {});
  unscaled_.clear();
  const Tensor clean = where(finite, clean_steps_ + 1, 0);
  const Tensor due = clean >= options_.growth_interval;
  const Tensor grown = scale_ * options_.growth_factor;
  scale_.update(where(finite, where(due & isfinite(grown), grown, scale_), scale_ * options_.backoff_factor));
  clean_steps_.update(zero_where(due, clean));
}

TensorMap GradScaler::state_dict() const { return {{"scale", scale_}, {"_growth_tracker", clean_steps_}}; }

void GradScaler::load_state_dict(const TensorMap& state) {
  nn::load_cells({{"scale", scale_}, {"_growth_tracker", clean_steps_}}, state, true);
}

}  // namespace volute::optim
