// Normalisation layers.
#pragma once

#include <volute/nn/module.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace volute::nn {

/// What all of them have: a learned scale that starts at 1 and a shift that starts at 0. Both may be undefined.
class VOLUTE_API Norm : public Layer {
 public:
  Parameter weight;
  Parameter bias;
  double eps;  ///< Added to the variance.

  void list_members(Members& members) const override;

 protected:
  Norm(const Shape& shape, double epsilon, bool affine, const TensorOptions& options);
};

/// A norm that may keep running statistics of each channel, and then uses them in eval mode.
class VOLUTE_API RunningNorm : public Norm {
 public:
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;
  /// How far each batch moves them. std::nullopt makes batch norm keep a plain average, and instance norm keep still.
  std::optional<double> momentum;

  /// Forgets all batches so far.
  void reset_running_stats() const;

  void list_members(Members& members) const override;
  [[nodiscard]] std::string settings() const override;

 protected:
  template <class Options>
  RunningNorm(int dimensions, std::int64_t channels, const Options& options);

  int dimensions_;
  std::int64_t channels_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = true;  ///< Learns a scale and a shift.
  bool track_running_stats = true;
  DType dtype = DType::f32;
  Device device = {};
};

/// Batch norm in any number of dimensions.
class VOLUTE_API BatchNormBase : public RunningNorm {
 public:
  /// If set, the batch spans several processes in training. It sums a small tensor over them.
  std::function<Tensor(const Tensor&)> sum_across;

  BatchNormBase(int dimensions, std::int64_t channels, const BatchNormOptions& options);

  Tensor forward(const Tensor& x) const override;
};

/// Normalises each channel of [N, C, ...] over the batch and D more axes. BatchNorm1d takes [N, C] too.
template <int D>
struct BatchNorm : BatchNormBase {
  explicit BatchNorm(std::int64_t channels, const BatchNormOptions& options = {})
      : BatchNormBase(D, channels, options) {}
};
using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct InstanceNormOptions {
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  bool affine = false;  ///< Learns a scale and a shift.
  bool track_running_stats = false;
  DType dtype = DType::f32;
  Device device = {};
};

/// Instance norm in any number of dimensions.
class VOLUTE_API InstanceNormBase : public RunningNorm {
 public:
  InstanceNormBase(int dimensions, std::int64_t channels, const InstanceNormOptions& options);

  Tensor forward(const Tensor& x) const override;
};

/// Normalises each channel of each sample over its D axes.
template <int D>
struct InstanceNorm : InstanceNormBase {
  explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {})
      : InstanceNormBase(D, channels, options) {}
};
using InstanceNorm1d = InstanceNorm<1>;
using InstanceNorm2d = InstanceNorm<2>;
using InstanceNorm3d = InstanceNorm<3>;

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
  DType dtype = DType::f32;
  Device device = {};
};

/// Normalises over the last axes, which have `normalized_shape`.
class VOLUTE_API LayerNorm : public Norm {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {});

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  Shape shape_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;  ///< Learns a scale and a shift.
  DType dtype = DType::f32;
  Device device = {};
};

/// Normalises each group of channels in each sample of [N, C, ...].
class VOLUTE_API GroupNorm : public Norm {
 public:
  GroupNorm(std::int64_t groups, std::int64_t channels, const GroupNormOptions& options = {});

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  std::int64_t groups_;
  std::int64_t channels_;
};

}  // namespace volute::nn
