#pragma once

#include <volute/nn/module.hpp>

#include <map>
#include <optional>
#include <string>

namespace volute::optim {

struct WeightAverageOptions {
  std::optional<double> decay = {};  ///< Makes the average exponential. Otherwise all updates weigh the same.
  bool use_buffers = false;          ///< Averages floating buffers too, rather than taking their latest values.
};

/// A running average of a model's weights, in f32 or better, as PyTorch's AveragedModel keeps.
class VOLUTE_API WeightAverage {
 public:
  /// It follows the model's parameters and buffers, wherever the model goes.
  explicit WeightAverage(const nn::Module& model, const WeightAverageOptions& options = {});

  /// Takes in the model's present weights. The first call copies them.
  void update();
  /// The average, for load_state_dict of the model or of another like it.
  [[nodiscard]] TensorMap weights() const;

  /// "n_averaged", and the weights with "module." before their keys.
  [[nodiscard]] TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state);

 private:
  struct Entry {
    Buffer source;
    Buffer average;
    bool averaged;
  };

  std::optional<double> decay_;
  Buffer count_;
  std::map<std::string, Entry> entries_;
};

}  // namespace volute::optim
