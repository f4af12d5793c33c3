#include <volute/nn/weighted.hpp>
#include <volute/ops.hpp>

#include <algorithm>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::nn {
namespace {

class WeightNorm : public Parametrization {
 public:
  WeightNorm(const Parameter& weight, int axis) : direction_(weight) {
    axis = wrap_axis("weight_norm", axis, weight.shape().size());
    for (int other = 0; other < weight.shape().size(); ++other) {
      if (other != axis) axes_.push_back(other);
    }
    length_ = Parameter(lengths().to(weight.value().dtype()));
    length_.set_requires_grad(weight.requires_grad());
  }

  Tensor weight() const override { return multiply(direction_, length_ / lengths(), direction_.value().dtype()); }

  void list_members(Members& members) const override {
    members.add("original0", length_);
    members.add("original1", direction_);
  }

 private:
  Tensor lengths() const { return norm(wide(direction_), 2, axes_, true); }

  Parameter direction_;
  Parameter length_;
  Ints axes_;
};

class SpectralNorm : public Parametrization {
 public:
  SpectralNorm(const Parameter& weight, int axis, const SpectralNormOptions& options)
      : original_(weight), axis_(wrap_axis("spectral_norm", axis, weight.shape().size())), options_(options) {
    require(options.n_power_iterations > 0, "spectral_norm: expected at least one power iteration, not {}",
            options.n_power_iterations);
    const Tensor rows = matrix();
    const auto [u, v] = iterated(rows, unit(randn(rows.size(1), rows.options())), 15);
    u_ = Buffer(u);
    v_ = Buffer(v);
  }

  Tensor weight() const override {
    const Autocast off(std::nullopt);
    const Tensor rows = matrix();
    const auto [u, v] =
        training() ? iterated(rows, v_, options_.n_power_iterations) : std::pair(u_.value(), v_.value());
    if (training()) {
      u_.update(u);
      v_.update(v);
    }
    return original_ / (u * matmul(rows, v)).sum();
  }

  void list_members(Members& members) const override {
    members.add("original", original_);
    members.add("0._u", u_);
    members.add("0._v", v_);
  }

 private:
  Tensor matrix() const {
    Ints axes{axis_};
    for (int other = 0; other < original_.shape().size(); ++other) {
      if (other != axis_) axes.push_back(other);
    }
    return original_.value().permute(axes).flatten(1);
  }

  Tensor unit(const Tensor& x) const { return normalize(x, 2, 0, options_.eps); }

  [[nodiscard]] std::pair<Tensor, Tensor> iterated(const Tensor& rows, Tensor v, int count) const {
    const NoGrad no_grad;
    Tensor u;
    for (int i = 0; i < count; ++i) {
      u = unit(matmul(rows, v));
      v = unit(matmul(u, rows));
    }
    return {u, v};
  }

  Parameter original_;
  int axis_;
  SpectralNormOptions options_;
  Buffer u_;
  Buffer v_;
};

Parameter plain(const Parameter& weight) {
  require(weight.defined(), "the layer's weight is parametrized already");
  return weight;
}

}  // namespace

Tensor Weighted::effective_weight() const { return parametrization_ ? parametrization_->weight() : weight.value(); }

void Weighted::parametrize(std::unique_ptr<Parametrization> parametrization) {
  require(parametrization != nullptr, "parametrize: the parametrization is null");
  parametrization->train(training());
  parametrization_ = std::move(parametrization);
  weight = {};
}

void Weighted::add_weight_norm(int axis) { parametrize(std::make_unique<WeightNorm>(plain(weight), axis)); }

void Weighted::add_spectral_norm(const SpectralNormOptions& options) {
  parametrize(std::make_unique<SpectralNorm>(plain(weight), options.axis.value_or(output_axis()), options));
}

void Weighted::remove_parametrization() {
  if (!parametrization_) return;
  const std::vector<Parameter> parts = parametrization_->parameters();
  weight = Parameter(effective_weight());
  weight.set_requires_grad(parts.empty() || std::ranges::any_of(parts, &Parameter::requires_grad));
  parametrization_.reset();
}

void Weighted::list_members(Members& members) const {
  members.add_each("weight, bias, parametrizations.weight", weight, bias, parametrization_);
  Layer::list_members(members);
}

}  // namespace volute::nn
