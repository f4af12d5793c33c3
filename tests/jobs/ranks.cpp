// Runs under mpirun. `ranks match [DEVICE]` compares data-parallel training with training alone, and in `ranks leave`
// process 1 returns early.
#include <volute/volute.hpp>

#include <cstdio>
#include <exception>
#include <string_view>

namespace {

using namespace volute;

struct Network : nn::Layer {
  nn::Sequential body{nn::Conv2d(3, 8, 3, {.bias = false}), nn::BatchNorm2d(8), nn::ReLU()};
  nn::Sequential twice{nn::Conv2d(8, 8, 3, {.padding = 1, .groups = 4}), nn::Tanh()};
  nn::Linear unused{2, 2};
  nn::Sequential head{nn::MaxPool2d(2), nn::Flatten(), nn::Linear(32, 5)};
  VOLUTE_MEMBERS(body, twice, unused, head)

  Network(std::uint64_t start, const Device& device) {
    seed(start);
    for (const Parameter& parameter : parameters()) parameter.update(0.3 * randn(parameter.shape()));
    to(DType::f64);
    to(device);
  }

  Tensor forward(const Tensor& x) const override {
    const auto again = [this](const Tensor& y) { return twice(y); };
    return head(checkpoint(again, checkpoint(again, body(x))));
  }
};

/// Batches of 7, 7 and 3 leave one of four processes with nothing.
template <class Backward>
void train(const Network& network, data::Shard shard, const Device& device, const Backward& backward) {
  seed(1);
  const data::TensorDataset samples({{"x", randn({17, 3, 6, 6}).to(DType::f64)}, {"y", randint(0, 5, {17})}});
  data::Loader loader(samples, {.batch_size = 7, .shuffle = true, .device = device, .shard = shard});
  optim::SGD optimizer(network.parameters(), {.learning_rate = 0.05, .momentum = 0.9, .weight_decay = 0.1});
  for (int step = 1; step <= 12; ++step) {
    const TensorMap batch = loader.next();
    backward(cross_entropy(network(batch.at("x")), batch.at("y")), batch.at("y").size(0));
    // Gradients add up over two batches.
    if (step % 2 != 0) continue;
    optimizer.step();
    optimizer.zero_grad();
  }
}

void match(const distributed::World& world, const Device& device) {
  const Network alone(0, device);
  train(alone, {}, device, [](const Tensor& loss, std::int64_t) { loss.backward(); });
  for (const std::size_t bucket_bytes : {1, 1000, 1 << 20}) {
    Network network(world.rank(), device);
    const distributed::DataParallel parallel(network, world, {.sync_batch_norm = true, .bucket_bytes = bucket_bytes});
    train(network, world.shard(), device,
          [&](const Tensor& loss, std::int64_t samples) { parallel.backward(loss, samples); });
    const TensorMap state = network.state_dict();
    for (const auto& [name, expected] : alone.state_dict()) {
      const auto error = abs(state.at(name) - expected).max().item<double>();
      if (!(error < 1e-10)) throw Error(name + " is off by " + std::to_string(error));
    }
  }
  std::printf("process %d of %d matches on %s\n", world.rank(), world.size(), to_string(device).c_str());
}

void leave(const distributed::World& world) {
  for (int round = 0; round < (world.rank() == 1 ? 2 : 4); ++round) static_cast<void>(world.sum(ones(3)));
}

}  // namespace

int main(int argc, char** argv) try {
  const distributed::World world;
  set_threads(1);
  if (argc > 1 && std::string_view(argv[1]) == "leave") {
    leave(world);
  } else {
    match(world, world.own_device(argc > 2 ? Device(argv[2]) : Device()));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
