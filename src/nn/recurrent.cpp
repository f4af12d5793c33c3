#include <volute/nn/recurrent.hpp>
#include <volute/ops.hpp>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::nn {

Recurrent::Recurrent(int gates, std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  require(input_size > 0 && hidden_size > 0 && options.num_layers > 0,
          "a recurrent layer needs positive sizes, not {} inputs, {} hidden and {} layers", input_size, hidden_size,
          options.num_layers);
  const auto make = [&](const Shape& shape) {
    return uniform_parameter(shape, hidden_size, options.dtype, options.device);
  };
  const std::int64_t rows = gates * hidden_size;
  for (std::int64_t i = 0; i < options.num_layers * directions(); ++i) {
    weights.push_back({make({rows, i < directions() ? input_size : directions() * hidden_size}),
                       make({rows, hidden_size}), options.bias ? make(rows) : Parameter(),
                       options.bias ? make(rows) : Parameter()});
  }
}

void Recurrent::list_members(Members& members) const {
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    const std::string suffix = text("_l{}{}", i / directions(), i % directions() == 1 ? "_reverse" : "");
    members.add("weight_ih" + suffix, weights[i].weight_ih);
    members.add("weight_hh" + suffix, weights[i].weight_hh);
    members.add("bias_ih" + suffix, weights[i].bias_ih);
    members.add("bias_hh" + suffix, weights[i].bias_hh);
  }
  Module::list_members(members);
}

std::string Recurrent::settings() const {
  return text("{}, {}, {} layers{}", input_size_, hidden_size_, options_.num_layers,
              options_.bidirectional ? ", bidirectional" : "");
}

Tensor Recurrent::run(const Tensor& x, States& states, Cell cell) const {
  require((x.rank() == 2 || x.rank() == 3) && x.size(-1) == input_size_,
          "{}: expected 2 or 3 axes that end in {}, not the shape {}", type_name(*this), input_size_, x.shape());
  const runtime::ModuleCall call;
  const bool alone = x.rank() == 2;
  const Tensor sequence = alone ? x.unsqueeze(1) : options_.batch_first ? x.transpose(0, 1) : x;
  require(sequence.size(0) > 0, "{}: the sequence is empty", type_name(*this));
  const Shape shape{std::ssize(weights), sequence.size(1), hidden_size_};
  const Shape outer = alone ? Shape{shape[0], shape[2]} : shape;
  for (Tensor& state : states) {
    if (state.defined())
      require(state.shape() == outer, "{}: expected a state of shape {}, not {}", type_name(*this), outer,
              state.shape());
    state = state.defined() ? state.reshape(shape) : zeros(shape, x.options());
  }
  const Tensor y = run_layers(sequence, states, cell);
  for (Tensor& state : states) state = state.reshape(outer);
  call.finish();
  return alone ? y.squeeze(1) : options_.batch_first ? y.transpose(0, 1) : y;
}

Tensor Recurrent::run_layers(Tensor sequence, States& states, Cell cell) const {
  std::vector<std::vector<Tensor>> last(states.size());
  std::vector<Tensor> sides;
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    States current;
    for (const Tensor& state : states) current.push_back(state[i]);
    // The inputs' share of the gates does not depend on the state, so it is one large product.
    std::vector<Tensor> steps = unbind(linear(sequence, weights[i].weight_ih, weights[i].bias_ih));
    const auto [weight, bias] = std::pair(autocast(weights[i].weight_hh), autocast(weights[i].bias_hh));
    for (std::size_t t = 0; t < steps.size(); ++t) {
      Tensor& step = steps[i % directions() == 1 ? steps.size() - 1 - t : t];
      cell(step, linear(current[0], weight, bias), current);
      step = current[0];
    }
    for (std::size_t k = 0; k < states.size(); ++k) last[k].push_back(current[k]);
    sides.push_back(stack(steps));
    if (std::ssize(sides) < directions()) continue;
    sequence = dropout(cat(std::exchange(sides, {}), 2), options_.dropout, training() && i + 1 < std::ssize(weights));
  }
  for (std::size_t k = 0; k < states.size(); ++k) states[k] = stack(last[k]);
  return sequence;
}

LSTM::LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent(4, input_size, hidden_size, options) {}

LSTM::Result LSTM::operator()(const Tensor& x, const State& state) const {
  States both{state.h, state.c};
  const Tensor y = run(x, both, [](const Tensor& from_input, const Tensor& from_hidden, States& states) {
    const std::vector<Tensor> gates = chunk(from_input + from_hidden, 4, 1);
    states[1] = fma(sigmoid(gates[1]), states[1], sigmoid(gates[0]) * tanh(gates[2]));
    states[0] = sigmoid(gates[3]) * tanh(states[1]);
  });
  return {y, {both[0], both[1]}};
}

GRU::GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent(3, input_size, hidden_size, options) {}

GRU::Result GRU::operator()(const Tensor& x, const Tensor& state) const {
  States hidden{state};
  const Tensor y = run(x, hidden, [](const Tensor& from_input, const Tensor& from_hidden, States& states) {
    const std::vector<Tensor> a = chunk(from_input, 3, 1);
    const std::vector<Tensor> b = chunk(from_hidden, 3, 1);
    states[0] = lerp(tanh(fma(sigmoid(a[0] + b[0]), b[2], a[2])), states[0], sigmoid(a[1] + b[1]));
  });
  return {y, hidden[0]};
}

}  // namespace volute::nn
