#pragma once

#include <cstdint>
#include <string>

namespace volute::cli {

/// What is empty or 0 has a default that depends on the data and the model.
struct TrainOptions {
  std::string data;
  std::string model;
  std::string weights;
  std::string out;
  bool resume = false;
  double save_every = 300;  ///< Seconds.

  std::int64_t epochs = 10;
  std::int64_t batch = 0;
  std::int64_t size = 0;
  double rate = 0;
  double weight_decay = 0.05;
  double mixup = 0;
  bool no_flip = false;
  double holdout = 0.1;
  std::uint64_t seed = 0;
  bool deterministic = false;

  std::string device;
  std::string precision = "f32";
  int threads = 0;
  int workers = -1;  ///< Negative for the default.
  bool sync_batch_norm = false;
};

/// Runs the job. Returns 0, or the number of the signal that stopped it.
int train(const TrainOptions& options);

}  // namespace volute::cli
