#include <volute/autograd.hpp>
#include <volute/data/loader.hpp>
#include <volute/ops/creation.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "core/fail.hpp"
#include "data/collate.hpp"

namespace volute::data {

/// Batches are numbered through all epochs. Workers take the numbers in order and stay a bounded way ahead.
class Loader::Pipeline {
 public:
  Pipeline(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
      : options(options),
        samples(dataset->size()),
        batches(samples / options.batch_size + (!options.drop_last && samples % options.batch_size > 0 ? 1 : 0)),
        dataset_(std::move(dataset)) {
    require(batches > 0, "Loader: {} samples make no batch of {}", samples, options.batch_size);
  }
  ~Pipeline() { stop(); }

  TensorMap next() {
    if (options.workers == 0) return make_batch(position++, collator_);
    std::unique_lock lock(mutex_);
    while (std::ssize(workers_) < options.workers) workers_.emplace_back([this] { work(); });
    changed_.wait(lock, [&] { return !ahead_.empty(); });
    std::future<TensorMap> batch = std::move(ahead_.front());
    ahead_.pop_front();
    ++position;
    lock.unlock();
    changed_.notify_all();
    return batch.get();
  }

  /// Ends the workers, and drops what they had prepared.
  void stop() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
    ahead_.clear();
    stopping_ = false;
  }

  /// What decides which samples a position stands for.
  [[nodiscard]] std::vector<std::int64_t> plan() const {
    return {samples, options.batch_size, batches, options.shuffle, static_cast<std::int64_t>(options.seed)};
  }

  const LoaderOptions options;
  const std::int64_t samples;
  const std::int64_t batches;
  std::int64_t position = 0;

 private:
  void work() {
    Collator collator;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return stopping_ || std::ssize(ahead_) < options.workers * options.prefetch; });
      if (stopping_) return;
      std::packaged_task<TensorMap()> task(
          [&, number = position + std::ssize(ahead_)] { return make_batch(number, collator); });
      ahead_.push_back(task.get_future());
      lock.unlock();
      changed_.notify_all();
      task();
      lock.lock();
    }
  }

  TensorMap make_batch(std::int64_t number, Collator& collator) {
    // With no workers this is the caller's thread, whose modes must not change the batch.
    const NoGrad no_grad;
    const Autocast off(std::nullopt);
    const std::int64_t epoch = number / batches;
    const std::int64_t start = number % batches * options.batch_size;
    const std::int64_t whole = std::min(options.batch_size, samples - start);
    const std::int64_t first = start + whole * options.shard.index / options.shard.count;
    const std::int64_t count = start + whole * (options.shard.index + 1) / options.shard.count - first;
    const auto order = order_of(epoch);
    // An empty part still looks at a sample, for its names and shapes.
    for (std::int64_t row = 0; row < std::max<std::int64_t>(count, 1); ++row) {
      if (stopping_) return {};
      const std::int64_t index = order ? (*order)[first + row] : first + row;
      Random random{options.seed, static_cast<std::uint64_t>(epoch), static_cast<std::uint64_t>(index)};
      const TensorMap sample = dataset_->get(index, random);
      if (row == 0) collator.start(sample, count);
      if (row < count) collator.place(row, sample, index);
    }
    return collator.upload(options.device);
  }

  /// Null if the samples come as they are.
  std::shared_ptr<const std::vector<std::int64_t>> order_of(std::int64_t epoch) {
    const std::lock_guard lock(order_mutex_);
    if (options.shuffle && std::exchange(order_epoch_, epoch) != epoch) {
      Random random{options.seed, static_cast<std::uint64_t>(epoch)};
      order_ = std::make_shared<std::vector<std::int64_t>>(random.permutation(samples));
    }
    return order_;
  }

  std::shared_ptr<const Dataset> dataset_;
  Collator collator_;

  std::mutex order_mutex_;
  std::int64_t order_epoch_ = -1;
  std::shared_ptr<const std::vector<std::int64_t>> order_;

  std::mutex mutex_;  // Guards position and ahead_ while there are workers.
  std::condition_variable changed_;
  std::deque<std::future<TensorMap>> ahead_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

Loader::Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options) {
  require(dataset != nullptr, "Loader: the dataset is null");
  require(options.batch_size > 0 && options.workers >= 0 && options.prefetch > 0,
          "Loader: batch_size {} and prefetch {} must be positive, and workers {} must not be negative",
          options.batch_size, options.prefetch, options.workers);
  require(options.shard.index >= 0 && options.shard.index < options.shard.count, "Loader: there is no shard {} of {}",
          options.shard.index, options.shard.count);
  pipeline_ = std::make_unique<Pipeline>(std::move(dataset), options);
}

Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

std::int64_t Loader::size() const { return pipeline_->batches; }
std::int64_t Loader::position() const { return pipeline_->position; }
TensorMap Loader::next() { return pipeline_->next(); }

void Loader::seek(std::int64_t position) {
  require(position >= 0, "Loader: the position {} is negative", position);
  pipeline_->stop();
  pipeline_->position = position;
}

TensorMap Loader::state_dict() const {
  return {{"position", tensor({position()})}, {"plan", tensor(pipeline_->plan())}};
}

void Loader::load_state_dict(const TensorMap& state) {
  require(state.contains("position") && state.contains("plan"), "Loader: the state lacks 'position' or 'plan'");
  const auto plan = state.at("plan").to_vector<std::int64_t>();
  require(plan == pipeline_->plan(), "Loader: the state has [samples, batch size, batches, shuffle, seed] = {}, not {}",
          Ints(plan), Ints(pipeline_->plan()));
  seek(state.at("position").item<std::int64_t>());
}

}  // namespace volute::data
