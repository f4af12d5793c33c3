// Members, state, hooks and optimizers, and the examples in the manual.
#include <sstream>

#include "helpers.hpp"
#include "models_examples.inc"

using namespace volute;

namespace {

Names keys_of(const TensorMap& state) {
  Names keys;
  for (const auto& [key, value] : state) keys.push_back(key);
  return keys;
}

struct Base : nn::Module {
  Parameter scale{ones(2)};
  VOLUTE_MEMBERS(scale)
};

struct Derived : Base {
  Buffer count_{full({}, 0)};
  nn::UnsavedBuffer window{ones(3)};
  std::optional<nn::PReLU> absent;
  std::vector<std::unique_ptr<nn::Layer>> list;
  std::map<std::string, Parameter> table{{"key", Parameter(ones(1))}};
  VOLUTE_MEMBERS(count_, window, absent, list, table)
};

TEST_CASE("members are inherited, nested, and follow a module that moves") {
  Derived first;
  first.list.push_back(std::make_unique<nn::PReLU>());
  Derived model = std::move(first);
  CHECK(keys_of(model.state_dict()) == Names{"count", "list.0.weight", "scale", "table.key"});
  model.eval();
  CHECK_FALSE(model.list[0]->training());

  model.scale.value().sum().backward();
  model.to(DType::bf16);
  model.to(Device("reference"));
  for (const Tensor& x : {model.window.value(), model.scale.value(), model.scale.grad()}) {
    CHECK(x.dtype() == DType::bf16);
    CHECK(x.device() == Device("reference"));
  }
  CHECK(model.count_.value().dtype() == DType::i64);
}

TEST_CASE("a Sequential names, finds and prints its layers") {
  nn::Sequential model(nn::Conv2d(1, 2, 3, {.stride = 2}));
  model.add("gate", nn::ReLU());
  std::ostringstream out;
  out << model;
  CHECK(out.str() == "Sequential(\n  (0): Conv2d(1, 2, kernel [3, 3], stride [2])\n  (gate): ReLU()\n)");
  CHECK(&model.at<nn::ReLU>("gate") == &model[1]);
  REFUSED(model.at<nn::Linear>(0), "Conv2d");
  REFUSED(model.add("gate", nn::Tanh()), "gate");
}

nn::Sequential tied() {
  nn::Sequential model(nn::Linear(1, 1, {.bias = false}), nn::Linear(1, 1, {.bias = false}));
  model.at<nn::Linear>(1).weight = model.at<nn::Linear>(0).weight;
  return model;
}

TEST_CASE("a tied weight adds its gradients, steps once, and stays tied") {
  nn::Sequential model = tied();
  model.load_state_dict({{"1.weight", full({1, 1}, 3.0)}});
  REQUIRE(model.parameters().size() == 1);
  const Parameter weight = model.parameters()[0];
  optim::SGD optimizer({weight, weight}, {0.25});
  model(ones(1)).backward();
  CHECK(values_of(weight.grad()) == Floats{6});
  optimizer.step();
  nn::Sequential other = tied();
  other.load_state_dict(model.state_dict());
  CHECK(other.parameters().size() == 1);
  CHECK(values_of(other(ones(1))) == Floats{2.25});
}

TEST_CASE("load_state_dict lists every fault and changes nothing, unless it is not strict") {
  nn::Sequential model(nn::Linear(2, 3), nn::PReLU());
  const Floats before = values_of(model.parameters()[1]);
  const TensorMap state{{"0.weight", ones({4, 2})}, {"0.bias", ones(3, {DType::f16})}, {"extra", ones(1)}};
  REFUSED(model.load_state_dict(state), "0.weight is [4, 2]", "[3, 2]", "missing: 1.weight", "unexpected: extra");
  CHECK(values_of(model.parameters()[1]) == before);

  const nn::LoadReport report = model.load_state_dict(state, {.strict = false});
  CHECK(report.missing_keys == Names{"1.weight"});
  CHECK(report.unexpected_keys == Names{"extra"});
  CHECK(report.misshapen_keys == Names{"0.weight"});
  CHECK(values_of(model.parameters()[1]) == Floats{1, 1, 1});
  CHECK(model.parameters()[1].value().dtype() == DType::f32);
}

TEST_CASE("weights without batch norm's counter load") {
  nn::BatchNorm2d layer(2);
  TensorMap state = layer.state_dict();
  state.erase("num_batches_tracked");
  state["running_mean"] = ones(2);
  layer.load_state_dict(state);
  CHECK(values_of(layer.running_mean) == Floats{1, 1});
}

TEST_CASE("forward hooks see and replace inputs and outputs") {
  nn::ReLU layer;
  layer.register_forward_pre_hook([](const Tensor& x) { return -x; });
  const auto remove = layer.register_forward_hook([](const Tensor& x, const Tensor& y) { return x + y; });
  CHECK(values_of(layer(tensor({-1.F, 2.F}))) == Floats{2, -2});
  remove();
  CHECK(values_of(layer(tensor({-1.F, 2.F}))) == Floats{1, 0});
}

TEST_CASE("adding or removing weight norm keeps the layer's function") {
  nn::Conv1d layer(2, 3, 3);
  const Tensor x = randn({2, 2, 5});
  const Tensor before = layer(x);
  layer.add_weight_norm();
  CHECK(allclose(layer(x), before, 1e-5, 1e-5));
  REFUSED(layer.add_spectral_norm(), "parametrized");
  layer.remove_parametrization();
  CHECK(keys_of(layer.state_dict()) == Names{"bias", "weight"});
  CHECK(allclose(layer(x), before, 1e-5, 1e-5));
}

TEST_CASE("adding or removing weight norm leaves a frozen layer frozen, and another trained") {
  for (const bool trained : {false, true}) {
    nn::Linear layer(2, 3);
    layer.set_requires_grad(trained);
    layer.add_weight_norm();
    for (const Parameter& parameter : layer.parameters()) CHECK(parameter.requires_grad() == trained);
    layer.remove_parametrization();
    CHECK(layer.weight.requires_grad() == trained);
  }
}

TEST_CASE("an optimizer follows its model to bf16 and another device, and a snapshot stays") {
  nn::Linear layer(1, 1, {.bias = false});
  nn::init::constant(layer.weight, 8);
  const TensorMap snapshot = layer.state_dict();
  optim::SGD optimizer(layer.parameters(), {1, 0.5});
  layer(ones(1)).backward();
  optimizer.step();
  layer.to(DType::bf16);
  layer.to(Device("reference"));
  optimizer.step();
  CHECK(values_of(layer.weight) == Floats{5.5});
  CHECK(layer.weight.value().dtype() == DType::bf16);
  CHECK(values_of(snapshot.at("weight")) == Floats{8});
}

TEST_CASE("schedules, averages and scalers go on from their state") {
  const nn::Linear layer(1, 1);
  optim::SGD optimizer(layer.parameters(), {1});
  optim::StepLR schedule(optimizer, 1, 0.5);
  schedule.step();
  optim::SGD resumed(layer.parameters(), {1});
  resumed.load_state_dict(optimizer.state_dict());
  optim::StepLR resumed_schedule(resumed, 1, 0.5);
  resumed_schedule.load_state_dict(schedule.state_dict());
  resumed_schedule.step();
  CHECK(resumed.learning_rate() == 0.25);

  optim::WeightAverage average(layer);
  nn::init::constant(layer.weight, 1);
  average.update();
  optim::WeightAverage resumed_average(layer);
  resumed_average.load_state_dict(average.state_dict());
  nn::init::constant(layer.weight, 3);
  resumed_average.update();
  CHECK(values_of(resumed_average.weights().at("weight")) == Floats{2});

  optim::GradScaler scaler;
  scaler.load_state_dict(optim::GradScaler({8}).state_dict());
  CHECK(values_of(scaler.scale(ones(1))) == Floats{8});
}

TEST_CASE("bad layers and optimizers are refused, with the values") {
  const std::vector<Parameter> parameters{Parameter(ones(2))};
  optim::SGD optimizer(parameters);
  const Tensor sequence = ones({5, 2, 4});
  REFUSED(nn::Conv2d(4, 6, 3, {.groups = 4}), "Conv", "6", "4 groups");
  REFUSED(nn::Conv2d(4, 6, 3)(ones({4, 4})), "conv", "[4, 4]");
  REFUSED(nn::Linear(-1, 2), "Linear", "-1");
  REFUSED(nn::Linear(3, 2, {.dtype = DType::i32}), "i32");
  REFUSED(nn::BatchNorm2d(3)(ones({2, 4, 2, 2})), "batch_norm", "[3]", "[2, 4, 2, 2]");
  REFUSED(nn::LSTM(3, 2)(sequence), "LSTM", "[5, 2, 4]");
  REFUSED(nn::GRU(4, 2)(sequence, ones({1, 3, 2})), "GRU", "[1, 2, 2]", "[1, 3, 2]");
  REFUSED(nn::MultiheadAttention(4, 3), "MultiheadAttention", "3 heads");
  const nn::MultiheadAttention attention(4, 2);
  REFUSED(attention(sequence, sequence, sequence, {ones({5, 2}) > 0}), "key_padding_mask", "[2, 5]", "[5, 2]");
  REFUSED(attention(sequence, sequence, sequence, {.attn_mask = ones({5, 5, 4})}), "attn_mask", "[5, 5, 4]");
  REFUSED(attention(sequence, sequence, sequence, {ones({2, 5}, {DType::i64})}), "key_padding_mask", "i64");
  REFUSED(attention(sequence, ones({5, 1, 4}), ones({5, 1, 4})), "MultiheadAttention", "[5, 1, 4]");
  REFUSED(models::create("resnet19"), "resnet19", "resnet18");
  REFUSED(optim::SGD({}), "no parameters");
  REFUSED(optim::Adam(parameters, {-1}), "Adam", "learning rate", "-1");
  REFUSED(optimizer.add_param_group(parameters, {}), "another group");
  REFUSED(optimizer.load_state_dict({}), "param_groups.0.lr");
  REFUSED(optim::StepLR(optimizer, 0), "step_size", "0");
  REFUSED(optim::OneCycleLR(optimizer, -1, 10), "OneCycleLR", "-1");
  REFUSED(optim::OneCycleLR(optimizer, 1, 10, {.div_factor = 0}), "OneCycleLR", "div_factor");
  REFUSED(optim::clip_grad_norm(parameters, -1), "clip_grad_norm", "-1");
  REFUSED(optim::clip_grad_value(parameters, -1), "clip_grad_value", "-1");
  REFUSED(optim::GradScaler().update(), "GradScaler");
}

TEST_CASE("the examples in docs/models.md work") {
  seed(2);
  CHECK(values({}).item<float>() == 52);

  nn::Sequential model = make_classifier();
  const Tensor images = randn({8, 3, 4, 4});
  const Tensor labels = arange(8);
  const auto loss = [&] { return cross_entropy(model(images), labels).item<float>(); };
  const float first = loss();
  optim::SGD optimizer(model.parameters(), {0.1});
  optim::GradScaler scaler({1024});
  step_in_f16(model, optimizer, scaler, images, labels);
  CHECK(loss() < first);
  CHECK(train(model, images, labels, 60) < first / 4);

  model.zero_grad();
  gradient_penalty(model, images).backward();
  CHECK(optim::grad_norm(model.parameters()).item<float>() > 0);

  const Tensor x = tensor({1.25F}).requiring_grad();
  square(round_straight_through(x)).backward();
  CHECK(values_of(x.grad()) == Floats{2});

  const TensorMap weights = models::resnet18().state_dict();
  const TensorMap tuned = for_fine_tuning(weights)->state_dict();
  CHECK(values_of(tuned.at("conv1.weight")) == values_of(weights.at("conv1.weight")));
  CHECK(tuned.at("fc.bias").shape() == Shape(5));

  const Tensor exact = model(images);
  model.to(DType::bf16);
  CHECK((norm(model(images.to(DType::bf16)) - exact) / norm(exact)).item<float>() < 0.03);
}

}  // namespace
