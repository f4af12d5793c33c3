#include "table.hpp"

#include <catch2/catch_test_macros.hpp>
#include <volute/autograd.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>
#include <volute/ops/join.hpp>

namespace parity {
namespace {

// The same values, with the axes in reverse order in memory and a negative stride.
Tensor scrambled(const Tensor& x) {
  if (x.rank() == 0 || x.dtype() != DType::f32) return x;
  Ints reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  const Tensor turned = flip(x, 0).permute(reversed);
  return flip(tensor(turned.to_vector<float>(), turned.shape(), x.options()).permute(reversed), 0);
}

// Makes leaves of the inputs that have this dtype, and returns them.
Tensors track(Tensors& inputs, DType dtype, const TensorMap& originals, DType original) {
  Tensors leaves;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == dtype && originals.at(std::to_string(i)).dtype() == original)
      leaves.push_back(inputs[i] = inputs[i].requiring_grad());
  }
  inputs.resize(4);
  return leaves;
}

Tensors gradients(const Tensors& outputs, const Tensors& weights, const Tensors& leaves, bool create_graph) {
  Tensor total = zeros({}, {.device = device()});
  for (std::size_t i = 0; i < outputs.size(); ++i) total += (outputs[i] * weights.at(i)).sum();
  Tensors grads(leaves.size());
  if (total.requires_grad())
    grads = grad(total, leaves, {.retain_graph = true, .create_graph = create_graph, .allow_unused = true});
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) grads[i] = zeros_like(leaves[i]);
  }
  return grads;
}

void compare_one(const std::string& what, const Tensor& got, const Tensor& want, DType dtype) {
  const DType expected = want.dtype() == DType::f64 ? dtype : want.dtype();
  if (got.dtype() != expected) FAIL_CHECK(what << " is " << got.dtype() << ", not " << expected);
  compare(what, got, want, tolerance(expected));
}

void compare_all(const std::string& what, const Tensors& got, const TensorMap& answer, DType dtype) {
  const TensorMap wanted = under(answer, "want." + what);
  REQUIRE(got.size() == wanted.size());
  for (const auto& [key, want] : wanted) compare_one((what + '.').append(key), got[std::stoul(key)], want, dtype);
}

void run(const Row& row, const TensorMap& answer, DType dtype, bool training, bool scramble) {
  const std::unique_ptr<nn::Module> module(row.make != nullptr ? row.make() : new nn::Module);
  module->to(dtype);
  module->to(device());
  module->load_state_dict(under(answer, "state"));
  module->train(training);

  Tensors inputs = numbered(answer, "x", dtype);
  Tensors weights = numbered(answer, "dy", dtype);
  for (Tensors* list : {&inputs, &weights}) {
    for (Tensor& x : *list) x = scramble ? scrambled(x) : x;
  }
  Tensors leaves = track(inputs, dtype, under(answer, "x"), DType::f64);
  for (const Parameter& parameter : module->parameters()) leaves.push_back(parameter);

  const Tensors outputs = row.volute(*module, inputs[0], inputs[1], inputs[2], inputs[3]).list;
  // The backward pass is queued before anything is read, so that it fuses as it does in training.
  if (!weights.empty()) compare_all("dx", gradients(outputs, weights, leaves, false), answer, dtype);
  compare_all("y", outputs, answer, dtype);
  for (const auto& [key, value] : module->state_dict()) compare_one(key, value, answer.at("want.state." + key), dtype);

  if (answer.contains("ddx.0")) {
    for (Tensor& weight : weights) weight = weight.requiring_grad();
    const Tensors first = gradients(outputs, weights, leaves, true);
    leaves.insert(leaves.end(), weights.begin(), weights.end());
    compare_all("second", gradients(first, numbered(answer, "ddx", dtype), leaves, false), answer, dtype);
  }
  if (!training) {
    const NoGrad inference;
    compare_all("y", row.volute(*module, inputs[0], inputs[1], inputs[2], inputs[3]).list, answer, dtype);
  }
}

void check_in(const Row& row, DType dtype, bool training) {
  const std::string name(to_string(dtype));
  const char* mode = training ? "train" : "eval";
  const char* order = row.second_order && dtype == DType::f64 ? "second" : "first";
  INFO(row.torch_layer << ' ' << row.torch << " of " << row.inputs << " in " << name << ", " << mode);
  const auto attempt = [&] {
    const TensorMap answer = ask({"function", name, row.inputs, row.torch, row.torch_layer, mode, order});
    run(row, answer, dtype, training, false);
    INFO("in another layout");
    if (dtype == DType::f32) run(row, answer, dtype, training, true);
  };
  CHECK_NOTHROW(attempt());
}

}  // namespace

Results::Results(const Tensor& result) : list{result} {}
Results::Results(Tensors results) : list(std::move(results)) {}
Results::Results(std::initializer_list<Tensor> results) : list(results) {}

Row Row::wide() const {
  Row row = *this;
  row.wide_only = true;
  return row;
}

Row Row::first_order() const {
  Row row = *this;
  row.second_order = false;
  return row;
}

Results call_layer(nn::Module& module, PARITY_OPERANDS) { return dynamic_cast<nn::Layer&>(module)(a); }

void check(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    for (const DType dtype : dtypes()) {
      if (row.wide_only && size_of(dtype) == 2) continue;
      check_in(row, dtype, true);
      if (row.make != nullptr) check_in(row, dtype, false);
    }
  }
}

void check_autocast(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    for (const DType dtype : dtypes()) {
      if (size_of(dtype) != 2) continue;
      INFO(row.torch << " in " << dtype);
      const TensorMap answer = ask({"autocast", std::string(to_string(dtype)), row.inputs, row.torch});
      Tensors inputs = numbered(answer, "x", DType::f32);
      const Tensors leaves = track(inputs, DType::f32, under(answer, "x"), DType::f32);
      nn::Module none;
      const Autocast mixed(dtype);
      const Tensor y = row.volute(none, inputs[0], inputs[1], inputs[2], inputs[3]).list[0];
      CHECK(y.dtype() == (answer.at("bytes").item<int>() == 2 ? dtype : DType::f32));
      compare("y", y, answer.at("want.y"), tolerance(dtype));
      const Tensors grads = gradients({y}, {answer.at("dy").to(device())}, leaves, false);
      for (const auto& [key, want] : under(answer, "want.dx")) {
        CHECK(grads.at(std::stoul(key)).dtype() == DType::f32);
        compare("dx." + key, grads.at(std::stoul(key)), want, tolerance(dtype));
      }
    }
  }
}

}  // namespace parity
