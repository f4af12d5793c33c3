// Optimizers and what goes round them, step by step on a small model.
#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim.hpp>

#include "oracle.hpp"

namespace parity {
namespace {

using namespace optim;

// The twin of `training` in oracle.py.
struct Run {
  void steps(const std::function<void(const Tensor& loss, int step)>& step) {
    for (int k = 0; k < answer.at("x").size(0); ++k) {
      m.zero_grad();
      const Tensor batch = answer.at("x")[k].to(device());
      step(square((k % 3 == 1 ? m[0](batch) : m(batch)) - 1).mean(), k);
      TensorMap got = m.state_dict();
      for (std::size_t i = 0; i < seen.size(); ++i) got[std::to_string(i)] = seen[i];
      INFO("step " << k);
      const TensorMap wanted = under(answer, "want.step" + std::to_string(k));
      REQUIRE(got.size() == wanted.size());
      for (const auto& [key, want] : wanted) compare(key, got.at(key), want, tolerance(want.dtype()));
    }
  }

  void with(Optimizer& optimizer, const std::function<void()>& before = {}, const std::function<void()>& after = {}) {
    steps([&](const Tensor& loss, int /*step*/) {
      loss.backward();
      if (before) before();
      optimizer.step();
      if (after) after();
    });
  }
  void with(Optimizer&& optimizer) { with(optimizer); }

  TensorMap answer;
  nn::Sequential m{nn::Linear(4, 6), nn::Tanh(), nn::Linear(6, 6)};
  std::vector<Parameter> p = m.parameters();
  Tensors seen = {};
};

constexpr const char* plain_step = "loss.backward(); o.step()";

void check(const std::string& setup, const std::string& step, const std::function<void(Run&)>& train) {
  for (const DType dtype : dtypes()) {
    if (size_of(dtype) == 2) continue;
    INFO(setup << "; " << step << " in " << dtype);
    Run run{ask({"training", std::string(to_string(dtype)), setup, step})};
    run.m.to(dtype);
    run.m.to(device());
    run.m.load_state_dict(under(run.answer, "state"));
    train(run);
  }
}

#define OPTIMIZER(torch, type, ...) \
  check("o = optim." torch, plain_step, [](Run& run) { run.with(type(run.p, __VA_ARGS__)); })

TEST_CASE("optimizers", "[training]") {
  OPTIMIZER("SGD(p)", SGD, {});
  OPTIMIZER("SGD(p, 0.1, 0.9, 0.3, 0.01)", SGD, {0.1, 0.9, 0.3, 0.01});
  OPTIMIZER("SGD(p, 0.1, 0.8, nesterov=True)", SGD, {.learning_rate = 0.1, .momentum = 0.8, .nesterov = true});
  OPTIMIZER("Adam(p)", Adam, {});
  OPTIMIZER("Adam(p, 0.05, (0.0, 0.6), 1e-3, 0.1, True)", Adam, {0.05, {0, 0.6}, 1e-3, 0.1, true});
  OPTIMIZER("AdamW(p)", AdamW, {});
  OPTIMIZER("AdamW(p, 0.05, (0.8, 0.9), 1e-6, 0.3)", AdamW, {0.05, {0.8, 0.9}, 1e-6, 0.3});
  OPTIMIZER("RMSprop(p)", RMSprop, {});
  OPTIMIZER("RMSprop(p, 0.01, 0.9, 1e-4, 0.1, 0.5, True)", RMSprop, {0.01, 0.9, 1e-4, 0.1, 0.5, true});

  check("p[1].requires_grad_(False); o = optim.AdamW([dict(params=p[:2]), dict(params=p[2:], lr=0.1, weight_decay=0)])",
        plain_step, [](Run& run) {
          run.p[1].set_requires_grad(false);
          AdamW optimizer({run.p[0], run.p[1]});
          optimizer.add_param_group({run.p[2], run.p[3]}, {.learning_rate = 0.1, .weight_decay = 0});
          run.with(optimizer);
        });
}

TEST_CASE("an optimizer that is restored at every step loses nothing", "[training]") {
  check("o = optim.Adam(p, 0.05)", plain_step, [](Run& run) {
    TensorMap state = Adam(run.p, {0.05}).state_dict();
    run.steps([&](const Tensor& loss, int /*step*/) {
      Adam optimizer(run.p);
      optimizer.load_state_dict(state);
      loss.backward();
      optimizer.step();
      state = optimizer.state_dict();
    });
  });
}

void check_schedule(const std::string& torch, Schedule (*make)(Optimizer&)) {
  check("o = optim.SGD([dict(params=p[:2]), dict(params=p[2:], lr=0.3)], 0.1, 0.5); s = lr." + torch,
        "loss.backward(); o.step(); s.step()", [make](Run& run) {
          SGD optimizer({run.p[0], run.p[1]}, {0.1, 0.5});
          optimizer.add_param_group({run.p[2], run.p[3]}, {0.3, 0.5});
          Schedule schedule = make(optimizer);
          run.with(optimizer, {}, [&] { schedule.step(); });
        });
}

#define SCHEDULE(torch, ...) check_schedule(torch, [](Optimizer& o) -> Schedule { return __VA_ARGS__; })

TEST_CASE("schedules", "[training]") {
  SCHEDULE("StepLR(o, 4)", StepLR(o, 4));
  SCHEDULE("MultiStepLR(o, [2, 7, 7], 0.5)", MultiStepLR(o, {2, 7, 7}, 0.5));
  SCHEDULE("ExponentialLR(o, 0.8)", ExponentialLR(o, 0.8));
  SCHEDULE("LambdaLR(o, lambda k: 0.5 ** k)", LambdaLR(o, [](std::int64_t k) { return std::pow(0.5, k); }));
  SCHEDULE("CosineAnnealingLR(o, 9, 0.01)", CosineAnnealingLR(o, 9, 0.01));
  SCHEDULE("LinearLR(o)", LinearLR(o));
  SCHEDULE("OneCycleLR(o, 0.4, 12)", OneCycleLR(o, 0.4, 12));
  SCHEDULE("OneCycleLR(o, 0.4, 12, None, None, 0.5, 'linear', False)",
           OneCycleLR(o, 0.4, 12, {0.5, Anneal::linear, false}));
  SCHEDULE("SequentialLR(o, [lr.LinearLR(o, 0.1, 1, 4), lr.CosineAnnealingLR(o, 8)], [4])",
           SequentialLR({LinearLR(o, {0.1, 1, 4}), CosineAnnealingLR(o, 8)}, {4}));
}

TEST_CASE("gradient clipping", "[training]") {
  for (const double order : {1.0, 2.0, HUGE_VAL}) {
    check("o = optim.SGD(p, 0.2)",
          "loss.backward(); seen = [nn.utils.clip_grad_norm_(p, 0.7, " + std::to_string(order) + ")]; o.step()",
          [order](Run& run) {
            SGD optimizer(run.p, {0.2});
            run.with(optimizer, [&] { run.seen = {clip_grad_norm(run.p, 0.7, order)}; });
          });
  }
  check("o = optim.SGD(p, 0.2)", "loss.backward(); nn.utils.clip_grad_value_(p, 0.1); o.step()", [](Run& run) {
    SGD optimizer(run.p, {0.2});
    run.with(optimizer, [&] { clip_grad_value(run.p, 0.1); });
  });
}

TEST_CASE("weight averaging", "[training]") {
  for (const std::optional<double> decay : {std::optional<double>(), {0.75}}) {
    check(std::string("o = optim.SGD(p, 0.2); swa = optim.swa_utils; s = swa.AveragedModel(m") +
              (decay ? ", multi_avg_fn=swa.get_ema_multi_avg_fn(0.75))" : ")"),
          "loss.backward(); o.step(); s.update_parameters(m); seen = [s.module[2].weight]", [decay](Run& run) {
            SGD optimizer(run.p, {0.2});
            WeightAverage average(run.m, {decay});
            run.with(optimizer, {}, [&] {
              average.update();
              run.seen = {average.weights().at("2.weight")};
            });
          });
  }
}

TEST_CASE("GradScaler skips the steps that overflow", "[training]") {
  check("o = optim.Adam(p, 0.05); s = torch.amp.GradScaler('cpu', 1024, 4, 0.25, 2)",
        "s.scale(loss * (inf if k in (0, 5, 6) else 1)).backward(); s.step(o); s.update(); "
        "seen = [torch.tensor(s.get_scale())]",
        [](Run& run) {
          Adam optimizer(run.p, {0.05});
          GradScaler scaler({1024, 4, 0.25, 2});
          run.steps([&](const Tensor& loss, int k) {
            scaler.scale(loss * (k == 0 || k == 5 || k == 6 ? HUGE_VAL : 1)).backward();
            scaler.step(optimizer);
            scaler.update();
            run.seen = {scaler.get_scale()};
          });
        });
}

}  // namespace
}  // namespace parity
