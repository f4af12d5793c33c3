#include <volute/optim/average.hpp>
#include <volute/runtime.hpp>

#include <set>

#include "nn/common.hpp"
#include "ops/common.hpp"

namespace volute::optim {

WeightAverage::WeightAverage(const nn::Module& model, const WeightAverageOptions& options)
    : decay_(options.decay), count_(full({}, 0)) {
  require(!decay_ || (*decay_ >= 0 && *decay_ <= 1), "WeightAverage: expected a decay from 0 to 1, not {}",
          decay_.value_or(0));
  std::set<const void*> parameters;
  for (const Parameter& parameter : model.parameters()) parameters.insert(parameter.identity());
  for (const auto& [name, cell] : nn::saved_cells(model)) {
    const bool averaged =
        is_floating(cell.value().dtype()) && (options.use_buffers || parameters.contains(cell.identity()));
    entries_.emplace(name, Entry{cell, Buffer(averaged ? wide(cell.value()) : cell.value()), averaged});
  }
}

void WeightAverage::update() {
  const NoGrad no_grad;
  for (const auto& [name, entry] : entries_) {
    const Device device = entry.source.value().device();
    if (entry.average.value().device() != device) entry.average.assign(entry.average.value().to(device));
    if (&name == &entries_.begin()->first && count_.value().device() != device)
      count_.assign(count_.value().to(device));
  }
  for (const auto& [name, entry] : entries_) {
    if (!entry.averaged) {
      entry.average.update(entry.source);
      continue;
    }
    const Tensor old = entry.average;
    const Tensor count = count_.value().to(old.device());
    const Tensor mixed = decay_ ? lerp(old, entry.source, 1 - *decay_) : old + (entry.source - old) / (count + 1);
    entry.average.update(where(count == 0, entry.source, mixed));
  }
  count_.update(count_ + 1);
  flush();
}

TensorMap WeightAverage::weights() const {
  TensorMap state;
  for (const auto& [name, entry] : entries_) state[name] = entry.average;
  return state;
}

TensorMap WeightAverage::state_dict() const {
  TensorMap state{{"n_averaged", count_}};
  for (const auto& [name, value] : weights()) state["module." + name] = value;
  return state;
}

void WeightAverage::load_state_dict(const TensorMap& state) {
  std::vector<nn::Named<Buffer>> cells{{"n_averaged", count_}};
  for (const auto& [name, entry] : entries_) cells.push_back({"module." + name, entry.average});
  nn::load_cells(cells, state, true);
}

}  // namespace volute::optim
