// Copies overlap the device's work, and still see and leave the right values.
#include <volute/autograd.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim/rules.hpp>
#include <volute/runtime.hpp>

#include <catch2/catch_test_macros.hpp>

#include "harness.hpp"

namespace {

namespace nn = volute::nn;
using vl::Tensor;

bool is_simulated() { return test_device().backend() == "simulated"; }

// Deep enough that its plans are cut.
struct Job {
  explicit Job(const vl::Device& device) : options{.device = device} {
    vl::seed(3);
    for (int i = 0; i < 16; ++i) net.add(nn::Sequential(nn::Linear(64, 64), nn::BatchNorm1d(64), nn::Tanh()));
    net.to(device);
    optimizer.emplace(net.parameters(), vl::optim::SGDOptions{.learning_rate = 0.05});
  }

  // A new batch of 256 KiB, from the host.
  Tensor forward() {
    std::vector<float> values(1024 * 64);
    for (float& value : values) value = static_cast<float>((state = state * 1664525 + 1013904223) >> 24U) / 256;
    const Tensor x = vl::tensor(values, {1024, 64}, options);
    return vl::mse_loss(net(x), x);
  }

  void update(const Tensor& loss) {
    optimizer->zero_grad();
    loss.backward();
    optimizer->step();
  }

  vl::TensorOptions options;
  nn::Sequential net;
  std::optional<vl::optim::SGD> optimizer;
  std::uint32_t state = 1;
};

}  // namespace

TEST_CASE("batches arrive and losses leave while steps run, and training is the same as on the host") {
  enum class Read : std::uint8_t { before, after, at_the_end };
  const auto losses = [](const vl::Device& device, Read read) {
    Job job(device);
    std::vector<Tensor> all;
    for (int i = 0; i < 12; ++i) {
      const Tensor loss = job.forward();
      if (read == Read::before) all.push_back(loss.detach().to(vl::Device()));
      job.update(loss);
      if (read != Read::before) all.push_back(read == Read::after ? loss.detach().to(vl::Device()) : loss.detach());
    }
    return vl::stack(all).to(vl::Device());
  };
  const Tensor expected = losses(vl::Device(), Read::at_the_end);
  for (const Read read : {Read::before, Read::after, Read::at_the_end}) {
    CHECK(relative_error(losses(test_device(), read), expected) < 1e-4);
  }
}

TEST_CASE("reading the loss does not wait for the backward pass, nor does the next batch") {
  if (!is_simulated()) SKIP("only the simulated device shows what it has yet to do");
  if (debugs_memory()) SKIP("VOLUTE_DEBUG_MEMORY waits at each release");
  Job job(test_device());
  const auto step = [&] {
    const Tensor loss = job.forward();
    job.update(loss);
    CHECK(loss.item<float>() > 0);
  };
  vl::warm_up(step);
  step();
  const std::int64_t left = simulated_backlog();
  CHECK(left >= 16);
  const Tensor next = job.forward();
  CHECK(simulated_backlog() >= left);
}

TEST_CASE("a device that a read has left idle starts on the backward pass before all of it is recorded") {
  if (!device_replays()) SKIP("a host device cannot work while the host records");
  Job job(test_device());
  const Tensor loss = job.forward() + job.forward();
  CHECK(loss.item<float>() > 0);
  const std::int64_t before = vl::work_stats(test_device()).kernels;
  loss.backward();
  CHECK(vl::work_stats(test_device()).kernels > before);
}
