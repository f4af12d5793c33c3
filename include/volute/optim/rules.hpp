// The optimizers, with PyTorch's formulas and defaults.
#pragma once

#include <volute/optim/optimizer.hpp>

#include <array>
#include <cstddef>
#include <vector>

namespace volute::optim {

struct SGDOptions {
  double learning_rate = 1e-3;
  double momentum = 0;
  double dampening = 0;  ///< The momentum takes in 1 - dampening times each gradient but the first.
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent, with or without momentum.
class VOLUTE_API SGD : public OptimizerWith<SGDOptions> {
 public:
  explicit SGD(const std::vector<Parameter>& parameters, const SGDOptions& options = {});

 private:
  void check(const SGDOptions& options) const override;
  [[nodiscard]] bool keeps(std::size_t group, std::size_t state) const override;
  [[nodiscard]] bool counts_steps(std::size_t group) const override;
  void update(std::size_t group, const Tensor& step, const std::vector<Update>& updates) const override;
  [[nodiscard]] Tunable tunable(std::size_t group) const override;
};

/// `Decoupled` tells AdamW's options from Adam's.
template <bool Decoupled>
struct AdamOptionsOf {
  double learning_rate = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};  ///< The decays of the mean and of the mean square.
  double eps = 1e-8;
  double weight_decay = Decoupled ? 1e-2 : 0;
  bool amsgrad = false;  ///< Divides by the root of the greatest mean square so far.
};

/// Adam, whose weight decay either adds to the gradient or, if `Decoupled`, shrinks the weight itself.
template <bool Decoupled>
class VOLUTE_API AdamOf : public OptimizerWith<AdamOptionsOf<Decoupled>> {
 public:
  explicit AdamOf(const std::vector<Parameter>& parameters, const AdamOptionsOf<Decoupled>& options = {});

 private:
  void check(const AdamOptionsOf<Decoupled>& options) const override;
  [[nodiscard]] bool keeps(std::size_t group, std::size_t state) const override;
  [[nodiscard]] bool counts_steps(std::size_t group) const override;
  void update(std::size_t group, const Tensor& step, const std::vector<Optimizer::Update>& updates) const override;
  [[nodiscard]] Optimizer::Tunable tunable(std::size_t group) const override;
};
using AdamOptions = AdamOptionsOf<false>;
using Adam = AdamOf<false>;
using AdamWOptions = AdamOptionsOf<true>;
using AdamW = AdamOf<true>;

struct RMSpropOptions {
  double learning_rate = 1e-2;
  double alpha = 0.99;  ///< The decay of the mean square.
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;  ///< Uses the variance in place of the mean square.
};

/// Divides the gradient by the root of its running mean square.
class VOLUTE_API RMSprop : public OptimizerWith<RMSpropOptions> {
 public:
  explicit RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options = {});

 private:
  void check(const RMSpropOptions& options) const override;
  [[nodiscard]] bool keeps(std::size_t group, std::size_t state) const override;
  [[nodiscard]] bool counts_steps(std::size_t group) const override;
  void update(std::size_t group, const Tensor& step, const std::vector<Update>& updates) const override;
  [[nodiscard]] Tunable tunable(std::size_t group) const override;
};

}  // namespace volute::optim
