#include "train/setup.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>
#include <volute/ops/random.hpp>
#include <volute/runtime.hpp>

#include <algorithm>
#include <filesystem>
#include <thread>
#include <utility>

#include "resources.hpp"
#include "train/output.hpp"

namespace volute::cli {
namespace {

/// This process's share of the machine. A launcher may have bound it to that already.
int own_cores(const distributed::World& world) {
  int cores = static_cast<int>(std::thread::hardware_concurrency()) / world.local().count;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = std::min(cores, CPU_COUNT(&allowed));
#endif
  return std::max(cores, 1);
}

Device choose_device(const std::string& name, const distributed::World& world) {
  if (name.contains(':')) return Device(name);
  return world.own_device(name.empty() ? best_device() : Device(name));
}

/// Photographs get ImageNet's framing. IDX pictures are small and centred, so they are only nudged.
void choose_framing(const TrainOptions& options, Collection& pictures, Classifier& classifier) {
  const Tensor& pixels = pictures.train.pixels;
  data::Framing& fixed = classifier.input.framing;
  if (pixels.defined()) classifier.input = {.channels = 1, .framing = {.size = {pixels.size(2), pixels.size(3)}}};
  if (options.size != 0) fixed.size = options.size;
  data::Framing& varied = pictures.train.options.framing;
  varied = {.size = fixed.size, .flip = options.no_flip || pixels.defined() ? 0 : 0.5};
  if (pixels.defined()) {
    varied.shift = fixed.size[0] / 20;
  } else {
    varied.min_area = 0.35;
  }
}

/// Whether each epoch leaves out a short last batch.
bool drops_last(const Setup& setup) {
  const TrainOptions& options = setup.options;
  // A resumed job keeps the length of its epochs, whatever its number of processes.
  if (const std::string path = options.out + checkpoint_file; options.resume && std::filesystem::exists(path)) {
    const TensorMap saved = load(path);
    if (const auto plan = saved.find("loader/plan"); plan != saved.end())
      return plan->second[2].item<std::int64_t>() == setup.pictures.train.size() / options.batch;
  }
  return setup.has_useless_last_batch();
}

}  // namespace

Setup::Setup(TrainOptions given, const distributed::World& world)
    : options(std::move(given)),
      device(choose_device(options.device, world)),
      shard(world.shard()),
      pictures(open_collection(options.data.empty() ? shared_file("fashion-mnist") : options.data, options.holdout)) {
  const bool in_memory = pictures.train.pixels.defined();
  if (options.threads == 0 && world.launched()) options.threads = own_cores(world);
  if (options.workers < 0) options.workers = in_memory && device == Device{} ? 0 : std::min(own_cores(world), 16);
  set_threads(options.threads);
  deterministic(options.deterministic);
  seed(options.seed);

  if (!options.weights.empty()) classifier.read_description(options.weights);
  if (!options.model.empty()) classifier.model = options.model;
  classifier.classes = pictures.classes;
  choose_framing(options, pictures, classifier);
  if (options.weights.empty()) {
    if (classifier.model.empty()) classifier.model = in_memory ? small_model : "resnet18";
    classifier.build();
  } else {
    classifier.build_from(options.weights, true);
  }
  classifier.network->to(device);
  pictures.train.options.channels = classifier.input.channels;
  pictures.test.options = classifier.input;

  if (options.batch == 0) options.batch = in_memory ? 64 : 32;
  if (options.rate == 0) options.rate = options.weights.empty() && classifier.model == small_model ? 5e-3 : 1e-3;
}

bool Setup::has_useless_last_batch() const {
  const std::int64_t size = pictures.train.size();
  // Batch norm cannot learn from one picture.
  return size > options.batch && size % options.batch < (options.sync_batch_norm ? 2 : 2 * shard.count);
}

data::Loader Setup::train_loader() const {
  return data::Loader(pictures.train, {.batch_size = options.batch,
                                       .shuffle = true,
                                       .drop_last = drops_last(*this),
                                       .seed = options.seed,
                                       .workers = options.workers,
                                       .device = device,
                                       .shard = shard});
}

data::Loader Setup::test_loader() const {
  return data::Loader(pictures.test,
                      {.batch_size = options.batch, .workers = options.workers, .device = device, .shard = shard});
}

Metadata Setup::recipe() const {
  return {{"--model", classifier.model},
          {"--size", to_string(classifier.input.framing.size)},
          {"--batch", fmt::to_string(options.batch)},
          {"--rate", fmt::to_string(options.rate)},
          {"--weight-decay", fmt::to_string(options.weight_decay)},
          {"--mixup", fmt::to_string(options.mixup)},
          {"--no-flip", fmt::to_string(options.no_flip)},
          {"--seed", fmt::to_string(options.seed)},
          {"--precision", options.precision},
          {"--data", fmt::format("{} pictures (list {:016x}) of {}", pictures.train.size(),
                                 pictures.train.fingerprint(), pictures.classes)}};
}

}  // namespace volute::cli
