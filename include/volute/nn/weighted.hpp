// Layers with a weight, and the ways to compute that weight from other parameters.
#pragma once

#include <volute/nn/module.hpp>

#include <concepts>
#include <memory>
#include <optional>

namespace volute::nn {

/// Computes a layer's weight from parameters of its own.
class VOLUTE_API Parametrization : public Module {
 public:
  virtual Tensor weight() const = 0;
};

struct SpectralNormOptions {
  int n_power_iterations = 1;  ///< Run at each call in training.
  double eps = 1e-12;
  std::optional<int> axis = {};  ///< The weight's axis of outputs: 1 in a transposed convolution, and otherwise 0.
};

/// What linear layers and convolutions have in common.
class VOLUTE_API Weighted : public Layer {
 public:
  Parameter weight;  ///< Undefined while a parametrization stands in for it.
  Parameter bias;    ///< Undefined if the layer has none.

  /// The weight that forward uses.
  Tensor effective_weight() const;

  /// Replaces the weight by a computed one. Like the next two, call it before making an optimizer.
  void parametrize(std::unique_ptr<Parametrization> parametrization);
  /// Learns the weight's direction and its lengths apart, with a length for each index along `axis`.
  void add_weight_norm(int axis = 0);
  /// Divides the weight by an estimate of its largest singular value.
  void add_spectral_norm(const SpectralNormOptions& options = {});
  /// Makes the computed weight a plain parameter again.
  void remove_parametrization();

  void list_members(Members& members) const override;

 private:
  [[nodiscard]] virtual int output_axis() const { return 0; }

  std::unique_ptr<Parametrization> parametrization_;
};

/// The layer, after add_weight_norm.
template <std::derived_from<Weighted> T>
[[nodiscard]] T weight_norm(T layer, int axis = 0) {
  layer.add_weight_norm(axis);
  return layer;
}

/// The layer, after add_spectral_norm.
template <std::derived_from<Weighted> T>
[[nodiscard]] T spectral_norm(T layer, const SpectralNormOptions& options = {}) {
  layer.add_spectral_norm(options);
  return layer;
}

}  // namespace volute::nn
