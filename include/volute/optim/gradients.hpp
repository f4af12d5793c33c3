// What may be done to gradients between backward() and the optimizer's step.
#pragma once

#include <volute/optim/optimizer.hpp>

#include <cstdint>
#include <map>
#include <vector>

namespace volute::optim {

/// The joint norm of the gradients, in f32 or better. `norm_type` may be infinite.
VOLUTE_API Tensor grad_norm(const std::vector<Parameter>& parameters, double norm_type = 2);

/// A tensor that a caller may ignore.
struct Ignorable : Tensor {};

/// Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.
VOLUTE_API Ignorable clip_grad_norm(const std::vector<Parameter>& parameters, double max_norm, double norm_type = 2);
/// Keeps each element of the gradients within [-limit, limit].
VOLUTE_API void clip_grad_value(const std::vector<Parameter>& parameters, double limit);

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;  ///< The steps without an overflow after which the scale grows.
  bool enabled = true;                  ///< If false, it only steps the optimizer.
};

/// Loss scaling for f16. The device decides whether a step counts, so the host never waits:
///
///   scaler.scale(loss).backward();
///   scaler.step(optimizer);
///   scaler.update();
class VOLUTE_API GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});

  /// The loss times the scale, in f32 or better.
  Tensor scale(const Tensor& loss);
  /// Divides the optimizer's gradients by the scale. step does so itself, unless you did it first in order to clip
  /// them.
  void unscale(const Optimizer& optimizer);
  /// Steps the optimizer, with no effect on parameters or state if a gradient is not finite.
  void step(Optimizer& optimizer);
  /// Ends an iteration: the scale shrinks if it overflowed, and grows after enough that did not.
  void update();

  /// The scale, as a tensor with no axes.
  Tensor get_scale() const { return scale_.value(); }

  /// "scale" and "_growth_tracker".
  [[nodiscard]] TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state);

 private:
  GradScalerOptions options_;
  Buffer scale_;
  Buffer clean_steps_;
  std::map<const Optimizer*, Tensor> unscaled_;  // Whether the gradients are finite, for those not yet stepped.
  Tensor all_finite_;                            // The same for the whole iteration.
};

}  // namespace volute::optim
