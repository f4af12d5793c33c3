#include <volute/runtime.hpp>

#include "helpers.hpp"

using namespace volute;

namespace {

Tensor leaf(std::initializer_list<float> values) { return tensor(values).requiring_grad(); }

TEST_CASE("backward accumulates, and grad leaves the leaves alone") {
  const Tensor x = leaf({1, 2});
  const Tensor y = square(x).sum();
  CHECK(values_of(grad(y, {x}, {.retain_graph = true})[0]) == Floats{2, 4});
  CHECK_FALSE(x.grad().defined());
  y.backward({}, true);
  y.backward();
  CHECK(values_of(x.grad()) == Floats{4, 8});
  REFUSED(y.backward(), "backward", "retain_graph");
}

TEST_CASE("grad reaches intermediates and other devices") {
  const Tensor x = leaf({1, 2});
  const Tensor middle = x * 3;
  const std::vector<Tensor> grads = grad(square(middle.to(Device("reference"))).sum(), {middle, x});
  CHECK(values_of(grads[0]) == Floats{6, 12});
  CHECK(values_of(grads[1]) == Floats{18, 36});
  CHECK(grads[1].device() == x.device());
}

TEST_CASE("NoGrad and detach cut the history") {
  const Tensor x = leaf({3});
  (x * x.detach()).backward();
  CHECK(values_of(x.grad()) == Floats{3});
  const NoGrad no_grad;
  CHECK_FALSE((x * 2).requires_grad());
}

TEST_CASE("a misuse of autograd is named") {
  const Tensor x = leaf({1, 2});
  REFUSED(ones({}).backward(), "backward", "no history");
  REFUSED((x * 2).backward(), "backward", "[2]");
  REFUSED((x * 2).backward(ones(3)), "[3]", "[2]");
  REFUSED((x * 2).grad(), "leaf");
  REFUSED(arange(3).requiring_grad(), "i64");
  REFUSED(grad(x.sum(), {x, leaf({1})}), "input 1", "allow_unused");
}

TEST_CASE("only the gradients that are asked for are computed") {
  const Tensor x = ones({1, 2, 4, 4}).requiring_grad();
  const Tensor w = ones({2, 2, 3, 3}).requiring_grad();
  const Tensor y = conv(x, w).sum();
  const auto records = [&](const std::vector<Tensor>& inputs) {
    const std::int64_t before = work_stats({}).records;
    const std::vector<Tensor> grads = grad(y, inputs, {.retain_graph = true});
    synchronize();
    return work_stats({}).records - before;
  };
  synchronize();
  CHECK(records({w}) < records({w, x}));
}

TEST_CASE("a matrix that a loop uses gets its gradient from one product, whichever way round it is used") {
  const Tensor w = randn({256, 256}).requiring_grad();
  const Tensor rows = randn({40, 1, 256});
  for (const int transposing : {0, 25, 40}) {
    Tensor y = zeros({});
    for (int i = 0; i < 40; ++i) y += (i < transposing ? linear(rows[i], w) : matmul(rows[i], w)).sum();
    synchronize();
    reset_peak_memory({});
    const std::size_t before = memory_stats({}).used_bytes;
    const Tensor dw = grad(y, {w})[0];
    synchronize();
    if (transposing != 25) CHECK(memory_stats({}).peak_bytes - before < 6 * w.numel() * sizeof(float));
    const Tensor expected = rows.slice(0, 0, transposing).sum(0) + rows.slice(0, transposing).sum(0).transpose(0, 1);
    CHECK(allclose(dw, expected, 1e-4, 1e-4));
  }
}

TEST_CASE("a 16-bit tensor's gradient is summed in f32 over its many readers") {
  const Tensor x = ones({4}, {DType::bf16}).requiring_grad();
  Tensor y = zeros({4});
  for (int i = 0; i < 1024; ++i) y += x;
  const std::vector<Tensor> grads = grad(y.sum(), {x, x});
  CHECK(grads[0].dtype() == DType::bf16);
  CHECK(values_of(grads[1]) == Floats{1024, 1024, 1024, 1024});
}

TEST_CASE("backward frees what was saved, though the loss lives") {
  const Tensor x = ones({256, 256}).requiring_grad();
  const auto used = [] {
    synchronize();
    release_cached_memory({});
    return memory_stats({}).used_bytes;
  };
  const std::size_t bytes = sizeof(float) * x.numel();
  const std::size_t before = used();
  const Tensor loss = matmul(matmul(matmul(matmul(x, x), x), x), x).sum();
  CHECK(used() >= before + 3 * bytes);
  loss.backward();
  CHECK(used() < before + 2 * bytes);
}

TEST_CASE("a hook sees the whole gradient, may replace it, and can be removed") {
  const Parameter p(tensor({1.F, 2.F}));
  std::vector<Floats> seen;
  const auto remove = register_hook(p, [&](const Tensor& gradient) {
    seen.push_back(values_of(gradient));
    return gradient * 10;
  });
  p.update(p + 1);
  const Tensor middle = p * 2;
  register_hook(middle, [](const Tensor& gradient) { return -gradient; });
  (middle + middle + p).sum().backward();
  CHECK(values_of(p.grad()) == Floats{-30, -30});
  remove();
  p.value().sum().backward();
  CHECK(values_of(p.grad()) == Floats{-29, -29});
  CHECK(seen == std::vector<Floats>{{-3, -3}});
}

TEST_CASE("a function of your own takes part in first and second derivatives") {
  using Tensors = Function::Tensors;
  Function function{"cube",
                    [](const Tensors& inputs, Tensors& saved) {
                      saved = {inputs[0]};
                      return Tensors{pow(inputs[0], 3), inputs[1] * 5, inputs[0] > 0};
                    },
                    [](const Tensors& grads, const Tensors& saved) {
                      return Tensors{grads[0] * 3 * square(saved[0]), grads[1] * 5};
                    }};
  const Tensor x = leaf({2});
  const Tensor other = leaf({1});
  const Tensors grads = grad(function({x, other})[0], {x, other}, {.create_graph = true});
  CHECK(values_of(cat(grads)) == Floats{12, 0});
  CHECK(values_of(grad(grads[0], {x})[0]) == Floats{12});

  function.backward = [](const Tensors& given, const Tensors& /*saved*/) { return Tensors{given[0]}; };
  REFUSED(function({x, other})[0].backward(), "cube", "1 gradients for 2 inputs");
  function.backward = [](const Tensors& /*grads*/, const Tensors& /*saved*/) { return Tensors{zeros(0), {}}; };
  REFUSED(function({leaf({1, 2}), other})[0].sum().backward(), "cube", "[0]", "[2]");
  function.backward = [](const Tensors& given, const Tensors& /*saved*/) {
    return Tensors{given[0].to(Device("reference")), {}};
  };
  REFUSED(function({x, other})[0].backward(), "cube", "reference");
}

TEST_CASE("a function may save and return its input") {
  using Tensors = Function::Tensors;
  const Function scaled{"scaled", [](const Tensors& inputs, Tensors& saved) { return saved = inputs; },
                        [](const Tensors& grads, const Tensors& saved) { return Tensors{grads[0] * saved[0]}; }};
  const Tensor x = leaf({3});
  const Tensor slope = grad(scaled({x})[0], {x}, {.create_graph = true})[0];
  CHECK(values_of(slope) == Floats{3});
  CHECK(values_of(grad(slope, {x})[0]) == Floats{1});
}

// The gradients, the state, and the next random numbers after one step.
Floats outcome(int checkpoints) {
  seed(1);
  const nn::Sequential inner(nn::Linear(6, 6), nn::BatchNorm1d(6), nn::Dropout(0.5), nn::Tanh());
  const nn::Sequential model(nn::spectral_norm(nn::Linear(4, 6)), nn::Dropout(0.3));
  const auto body = [&](const Tensor& x) {
    return checkpoints > 1 ? checkpoint(std::cref(inner), model(x)) : inner(model(x));
  };
  const Tensor x = randn({8, 4});
  square(checkpoints > 0 ? checkpoint(body, x) : body(x)).sum().backward();
  std::vector<Tensor> all{rand(3)};
  for (const nn::Module* module : {&model, &inner}) {
    for (const Parameter& parameter : module->parameters()) all.push_back(parameter.grad().flatten());
    for (const auto& [key, value] : module->state_dict()) all.push_back(value.flatten());
  }
  return values_of(cat(all));
}

TEST_CASE("a checkpoint repeats its dropout and updates no statistic twice, even when nested") {
  const Tensor plain = tensor(outcome(0));
  CHECK(allclose(tensor(outcome(1)), plain, 1e-5, 1e-5));
  CHECK(allclose(tensor(outcome(2)), plain, 1e-5, 1e-5));
}

TEST_CASE("a checkpoint keeps no activations") {
  const Tensor x = ones({256, 256}).requiring_grad();
  const auto body = [](const Tensor& y) { return matmul(matmul(matmul(y, y), y), y).sum(); };
  synchronize();
  release_cached_memory({});
  const std::size_t before = memory_stats({}).used_bytes;
  const Tensor loss = checkpoint(body, x);
  synchronize();
  release_cached_memory({});
  CHECK(memory_stats({}).used_bytes < before + sizeof(float) * x.numel());
  CHECK(allclose(grad(loss, {x})[0], grad(body(x), {x})[0]));
}

TEST_CASE("a checkpoint repeats under its own Autocast, and notices other ops") {
  const Tensor x = randn({4, 4}).requiring_grad();
  const auto body = [](const Tensor& y) { return tanh(matmul(y, y)).sum(); };
  const auto mixed = [&](bool checkpointed) {
    const Autocast scope;
    return checkpointed ? checkpoint(body, x) : body(x);
  };
  CHECK(values_of(grad(mixed(true), {x})[0]) == values_of(grad(mixed(false), {x})[0]));
  int calls = 0;
  const Tensor fickle = checkpoint([&](const Tensor& y) { return ++calls > 1 ? y.sum() : body(y); }, x);
  REFUSED(fickle.backward(), "checkpoint", "other ops");
  REFUSED(checkpoint([&](const Tensor& y) { return grad(body(y), {y})[0]; }, x), "checkpoint", "its own ops");
}

}  // namespace
