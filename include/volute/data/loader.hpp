#pragma once

#include <volute/data/dataset.hpp>

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

namespace volute::data {

/// One of several processes that split each batch between them.
struct Shard {
  int index = 0;
  int count = 1;
};

struct LoaderOptions {
  std::int64_t batch_size = 1;  ///< Over all shards. Their parts differ by one at most, and may be empty.
  bool shuffle = false;
  bool drop_last = false;  ///< Leaves out an epoch's last batch if it is short.
  std::uint64_t seed = 0;  ///< Decides the order, and each sample's Random.
  int workers = 2;         ///< Threads that prepare and upload batches. With 0 the caller does.
  int prefetch = 2;        ///< Batches that each worker may be ahead.
  Device device = {};      ///< Where the batches go.
  Shard shard = {};
};

/// Stacks a dataset's samples into batches, epoch after epoch. What a batch holds depends only on the seed and its
/// place. A range-based for loop runs from the current place to the end of its epoch.
class VOLUTE_API Loader {
 public:
  explicit Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options = {});
  template <std::derived_from<Dataset> T>
  explicit Loader(T dataset, const LoaderOptions& options = {})
      : Loader(std::make_shared<T>(std::move(dataset)), options) {}
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  ~Loader();

  /// Batches in an epoch.
  [[nodiscard]] std::int64_t size() const;
  /// How many batches have been taken, in all epochs.
  [[nodiscard]] std::int64_t position() const;
  /// The epoch of the next batch, from 0.
  [[nodiscard]] std::int64_t epoch() const { return position() / size(); }
  /// Goes to another position.
  void seek(std::int64_t position);
  /// Takes a batch. If the dataset threw for one of its samples, this throws the same and moves past the batch.
  [[nodiscard]] TensorMap next();

  /// The position, for a Checkpoint. Loading refuses a state from other data, another batch size or another seed.
  [[nodiscard]] TensorMap state_dict() const;
  void load_state_dict(const TensorMap& state);

  /// Serves range-based for loops.
  struct Iterator {
    Loader* loader;
    std::int64_t position;
    TensorMap operator*() const { return loader->next(); }
    void operator++() { position = loader->position(); }
    bool operator!=(const Iterator& last) const { return position < last.position; }
  };
  [[nodiscard]] Iterator begin() { return {this, position()}; }
  [[nodiscard]] Iterator end() { return {this, (epoch() + 1) * size()}; }

 private:
  class Pipeline;

  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace volute::data
