// Recurrent layers over [L, N, input_size], or over one sequence [L, input_size].
#pragma once

#include <volute/nn/module.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace volute::nn {

struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;  ///< Inputs and outputs are [N, L, ...]. States keep their shape.
  double dropout = 0;        ///< Between layers.
  bool bidirectional = false;
  DType dtype = DType::f32;
  Device device = {};
};

/// What LSTM and GRU have in common.
class VOLUTE_API Recurrent : public Module {
 public:
  /// The parameters of one layer in one direction.
  struct Weights {
    Parameter weight_ih;
    Parameter weight_hh;
    Parameter bias_ih;
    Parameter bias_hh;
  };
  std::vector<Weights> weights;  ///< By layer, and within it by direction.

  void list_members(Members& members) const override;
  [[nodiscard]] std::string settings() const override;

 protected:
  /// The hidden state, and any others.
  using States = std::vector<Tensor>;
  /// Moves the states on by one step, given what the input and the hidden state add to the gates.
  using Cell = void (*)(const Tensor& from_input, const Tensor& from_hidden, States& states);

  Recurrent(int gates, std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options);

  /// Returns the output, and replaces the first states by the last.
  Tensor run(const Tensor& x, States& states, Cell cell) const;

 private:
  Tensor run_layers(Tensor sequence, States& states, Cell cell) const;
  [[nodiscard]] std::int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  std::int64_t input_size_;
  std::int64_t hidden_size_;
  RecurrentOptions options_;
};

/// Long short-term memory.
class VOLUTE_API LSTM : public Recurrent {
 public:
  /// Both are [num_layers * directions, N, hidden_size]. Undefined ones stand for zeros.
  struct State {
    Tensor h;
    Tensor c;
  };
  struct Result {
    Tensor output;  ///< [L, N, directions * hidden_size].
    State state;    ///< After the last step.
  };

  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  [[nodiscard]] Result operator()(const Tensor& x, const State& state = {}) const;
};

/// Gated recurrent units.
class VOLUTE_API GRU : public Recurrent {
 public:
  struct Result {
    Tensor output;  ///< [L, N, directions * hidden_size].
    Tensor state;   ///< After the last step.
  };

  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});

  /// The state is [num_layers * directions, N, hidden_size]. An undefined one stands for zeros.
  [[nodiscard]] Result operator()(const Tensor& x, const Tensor& state = {}) const;
};

}  // namespace volute::nn
