// Running out of memory, bad indices, threads and long runs.
#include <volute/autograd.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim/rules.hpp>
#include <volute/runtime.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "harness.hpp"

namespace {

namespace nn = volute::nn;
using Catch::Matchers::ContainsSubstring;
using vl::Tensor;

constexpr std::size_t mebibyte = 1 << 20;

// Values that depend on no generator, so that threads may ask for them in any order.
Tensor pattern(const vl::Shape& shape, double phase) {
  return vl::sin(vl::square(vl::arange(shape.numel(), on_device()) * 0.37 + phase)).reshape(shape);
}

struct Trainer {
  Trainer() {
    net.to(test_device());
    for (const vl::Parameter& parameter : net.parameters()) parameter.assign(pattern(parameter.shape(), 1) * 0.2);
  }

  Tensor step(std::int64_t batch, std::int64_t label = 1) {
    const Tensor labels = vl::tensor(std::vector(batch, label), {batch}, on_device(vl::DType::i64));
    optimizer.zero_grad();
    const Tensor loss = vl::cross_entropy(net(pattern({batch, 4, 8, 8}, 2)), labels);
    loss.backward();
    optimizer.step();
    return loss.detach();
  }

  // A copy on the host, which holds no value alive and so does not keep the runtime from writing in place.
  [[nodiscard]] std::map<std::string, std::vector<double>> state() const {
    std::map<std::string, std::vector<double>> values;
    for (const vl::TensorMap& part : {net.state_dict(), optimizer.state_dict()}) {
      for (const auto& [name, value] : part) values[name] = value.to_vector<double>();
    }
    return values;
  }

  nn::Sequential net{nn::Conv2d(4, 16, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(16), nn::Tanh(),
                     nn::Flatten(), nn::Linear(16 * 64, 3)};
  vl::optim::AdamW optimizer{net.parameters(), {.eps = 1e-3}};
};

vl::MemoryStats memory() { return vl::memory_stats(test_device()); }

std::size_t heap_bytes() {
#ifdef __GLIBC__
  return mallinfo2().uordblks + mallinfo2().hblkhd;
#else
  return 0;
#endif
}

// Other C libraries and the sanitizers keep no such count.
void skip_unless_heap_is_counted() {
  const std::size_t before = heap_bytes();
  const std::vector<char> probe(mebibyte);
  if (heap_bytes() == before) SKIP("the heap cannot be measured");
}

void expect_recovery_from(const std::function<void(std::size_t)>& limit_memory) {
  Trainer trainer;
  for (int i = 0; i < 8; ++i) static_cast<void>(trainer.step(4));
  const auto before = trainer.state();
  vl::release_cached_memory(test_device());
  limit_memory(memory().used_bytes + 16 * mebibyte);
  const AtExit lift{[&] { limit_memory(SIZE_MAX); }};
  try {
    static_cast<void>(trainer.step(8192));
    FAIL("the step fitted");
  } catch (const vl::OutOfMemory& error) {
    CHECK_THAT(error.what(), ContainsSubstring("bytes were asked for") && ContainsSubstring("in use"));
  }
  CHECK(trainer.state() == before);
  CHECK(trainer.step(4).item<float>() < 1);
  CHECK(trainer.state() != before);
}

}  // namespace

TEST_CASE("out of memory leaves the model and optimizer as they were, and a smaller batch goes on") {
  expect_recovery_from([](std::size_t bytes) { vl::set_memory_limit(test_device(), bytes); });
  if (test_device().backend() == "simulated") expect_recovery_from(set_simulated_capacity);
}

TEST_CASE("out of memory in the very first step leaves a model that trains") {
  Trainer trainer;
  Trainer untroubled;
  {
    vl::set_memory_limit(test_device(), memory().used_bytes + 16 * mebibyte);
    const AtExit lift{[] { vl::set_memory_limit(test_device(), SIZE_MAX); }};
    CHECK_THROWS_AS(trainer.step(8192), vl::OutOfMemory);
  }
  for (int i = 0; i < 3; ++i) CHECK(relative_error(trainer.step(4), untroubled.step(4)) < 1e-4);
}

TEST_CASE("cached memory is given up before an allocation fails") {
  if (debugs_memory()) SKIP("VOLUTE_DEBUG_MEMORY turns the cache off");
  const auto fill = [](std::int64_t bytes) {
    const Tensor x = vl::arange(bytes / 4, on_device(vl::DType::i32));
    return x[-1].item<std::int64_t>() + 1;
  };
  vl::release_cached_memory(test_device());
  vl::set_memory_limit(test_device(), memory().used_bytes + 16 * mebibyte);
  const AtExit lift{[] { vl::set_memory_limit(test_device(), SIZE_MAX); }};
  fill(10 * mebibyte);
  REQUIRE(memory().cached_bytes >= 10 * mebibyte);
  CHECK(fill(12 * mebibyte) == 3 * mebibyte);
}

TEST_CASE("a tensor that no memory can hold is an error, and so is each later use of it") {
  const Tensor huge = vl::arange(std::int64_t{1} << 36, on_device(vl::DType::i64)).reshape({-1, 1}) *
                      vl::arange(1 << 10, on_device(vl::DType::i64));
  CHECK_THROWS_AS(vl::flush(), vl::OutOfMemory);
  CHECK_THROWS_WITH(huge + 1, ContainsSubstring("could not be computed") && ContainsSubstring("out of memory"));
  CHECK(vl::ones({3}, on_device()).sum().item<float>() == 3);
}

TEST_CASE("an index out of range is thrown at the next read, with the op and the index") {
  const Tensor x = pattern({5, 3}, 0);
  for (const std::int64_t bad : {std::int64_t{5}, std::int64_t{-6}, std::int64_t{1} << 40}) {
    const Tensor index = vl::tensor(std::vector<std::int64_t>{0, bad, 1}, {3}, on_device(vl::DType::i64));
    const auto names = [&](const std::string& op) { return ContainsSubstring(op + ": index " + std::to_string(bad)); };
    const auto read = [](const Tensor& y) { return y.to_vector<float>(); };
    CHECK_THROWS_WITH(read(vl::index_select(x, 0, index)), names("index_select"));
    CHECK_THROWS_WITH(read(vl::index_add(x, 0, index, x.slice(0, 0, 3))), names("index_add"));
    CHECK_THROWS_WITH(read(vl::gather(x, 0, index.unsqueeze(0))), names("gather"));
    CHECK_THROWS_WITH(read(vl::scatter_add(x, 0, index.unsqueeze(0), x.slice(0, 0, 1))), names("scatter_add"));
    CHECK_THROWS_WITH(read(vl::embedding(index, x)), names("embedding"));
    CHECK_THROWS_WITH(read(vl::one_hot(index, 5)), names("one_hot"));
    CHECK_THROWS_WITH(read(vl::cross_entropy(x.transpose(0, 1), index)), names("cross_entropy"));
  }
  CHECK(relative_error(x, pattern({5, 3}, 0)) == 0);
}

TEST_CASE("a label out of range changes no weight, even in a replayed step") {
  Trainer trainer;
  for (int i = 0; i < 10; ++i) static_cast<void>(trainer.step(4));
  const auto weights = [&] {
    auto state = trainer.state();
    // The forward pass came before the bad label, and has moved the running statistics.
    std::erase_if(state, [](const auto& entry) {
      return entry.first.starts_with("1.running") || entry.first.starts_with("1.num");
    });
    return state;
  };
  const auto before = weights();
  static_cast<void>(trainer.step(4, 3));
  static_cast<void>(trainer.step(4));
  CHECK_THROWS_WITH(vl::synchronize(), ContainsSubstring("index 3 is out of range for size 3"));
  CHECK(weights() == before);
  static_cast<void>(trainer.step(4));
  CHECK(weights() != before);
}

TEST_CASE("eight threads share one model for inference while two train their own") {
  const auto train = [] {
    Trainer trainer;
    for (int i = 0; i < 20; ++i) static_cast<void>(trainer.step(6));
    return trainer.net.parameters()[0].value();
  };
  const auto infer = [](const Trainer& model, int request) {
    const vl::NoGrad no_grad;
    return model.net(pattern({1 + request % 3, 4, 8, 8}, request));
  };
  Trainer shared;
  Trainer twin;
  shared.net.eval();
  twin.net.eval();

  std::array trainers{std::async(std::launch::async, train), std::async(std::launch::async, train)};
  std::vector<std::future<std::vector<Tensor>>> servers(8);
  for (auto& server : servers) {
    server = std::async(std::launch::async, [&] {
      std::vector<Tensor> answers;
      for (int request = 0; request < 30; ++request) {
        answers.push_back(infer(shared, request));
        if (request % 5 != 4) vl::synchronize();  // The last answer is left pending in a thread that has ended.
      }
      return answers;
    });
  }
  for (auto& server : servers) {
    int request = 0;
    for (const Tensor& answer : server.get()) REQUIRE(relative_error(answer, infer(twin, request++)) < 1e-4);
  }
  const Tensor trained = train();
  for (auto& trainer : trainers) CHECK(relative_error(trainer.get(), trained) < 1e-3);
}

TEST_CASE("memory is flat over 100,000 small training steps") {
  const nn::Linear layer(4, 2, {.device = test_device()});
  vl::optim::SGD optimizer(layer.parameters(), {.momentum = 0.9});
  const Tensor x = pattern({3, 4}, 0);
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      optimizer.set_learning_rate(0.1 / (step + 1));
      optimizer.zero_grad();
      vl::square(layer(x) - 1).mean().backward();
      optimizer.step();
    }
    vl::synchronize();
    return std::pair(memory().used_bytes + memory().cached_bytes, heap_bytes());
  };
  const auto [device_before, heap_before] = train(1000);
  const auto [device_after, heap_after] = train(100'000);
  CHECK(device_after == device_before);
  CHECK(heap_after < heap_before + 100'000);
}

TEST_CASE("memory is flat over forward passes that are never read or differentiated") {
  skip_unless_heap_is_counted();
  const Trainer trainer;
  const auto run = [&](int passes) {
    for (int i = 0; i < passes; ++i) static_cast<void>(trainer.net(pattern({2, 4, 8, 8}, i)));
    return heap_bytes();
  };
  const std::size_t before = run(2000);
  CHECK(run(4000) < before + 16 * mebibyte);
}

TEST_CASE("caches level off over ever-new sizes, and none of them waits for tuning") {
  if (test_device().backend() == "reference" || vl::Device().backend() == "reference") SKIP("it takes too long");
  const nn::Conv1d conv(4, 4, 3, {.device = test_device()});
  const auto run = [&](int first, int last) {
    for (int size = first; size < last; ++size) {
      vl::tanh(conv(pattern({1, 4, size}, 0))).mean().backward();
      vl::synchronize();
    }
    return heap_bytes() - (device_replays() ? 0 : memory().cached_bytes);
  };
  const std::int64_t tuned = vl::work_stats(test_device()).tuned_kernels;
  const std::size_t halfway = run(100, 2100);
  CHECK(run(2100, 4100) < halfway + 8 * mebibyte);
  CHECK(vl::work_stats(test_device()).tuned_kernels == tuned);
}
