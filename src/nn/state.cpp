// Puts values into cells.
#include <volute/runtime.hpp>

#include <set>

#include "nn/common.hpp"
#include "runtime/record.hpp"

namespace volute::nn {

Tensor conformed(const Tensor& values, const Tensor& model) {
  const Tensor moved =
      values.detach().to(values.dtype() == DType::f64 ? model.dtype() : values.dtype()).to(model.device());
  return runtime::arrange(moved, runtime::layout_of(model), model.dtype());
}

void assign_all(const std::vector<std::pair<Buffer, Tensor>>& values) {
  flush();
  for (const auto& [cell, value] : values) cell.assign(value);
}

LoadReport load_cells(const std::vector<Named<Buffer>>& cells, const TensorMap& state, bool strict) {
  LoadReport report;
  std::string faults;
  std::set<std::string_view> known;
  std::set<const void*> given;
  std::vector<std::pair<Buffer, Tensor>> values;
  for (const auto& [name, cell] : cells) {
    known.insert(name);
    const auto found = state.find(name);
    if (found == state.end()) continue;
    const bool first = given.insert(cell.identity()).second;
    if (found->second.shape() != cell.shape()) {
      report.misshapen_keys.push_back(name);
      faults += text("\n  misshapen: {} is {}, and should be {}", name, found->second.shape(), cell.shape());
    } else if (first) {
      values.emplace_back(cell, found->second);
    }
  }
  for (const auto& [name, cell] : cells) {
    if (!given.contains(cell.identity())) faults += "\n  missing: " + report.missing_keys.emplace_back(name);
  }
  for (const auto& [name, value] : state) {
    if (!known.contains(name)) faults += "\n  unexpected: " + report.unexpected_keys.emplace_back(name);
  }
  require(!strict || faults.empty(), "load_state_dict: the keys do not match, so nothing was loaded:{}", faults);
  for (auto& [cell, value] : values) value = conformed(value, cell);
  assign_all(values);
  return report;
}

}  // namespace volute::nn
