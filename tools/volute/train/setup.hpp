// From the user's options to all that a job needs.
#pragma once

#include <volute/distributed.hpp>
#include <volute/io/files.hpp>

#include "classifier.hpp"
#include "train/pictures.hpp"
#include "train/train.hpp"

namespace volute::cli {

struct Setup {
  Setup(TrainOptions given, const distributed::World& world);

  /// Whether an epoch would end in a batch that is too short to learn from.
  [[nodiscard]] bool has_useless_last_batch() const;
  [[nodiscard]] data::Loader train_loader() const;
  [[nodiscard]] data::Loader test_loader() const;
  /// The choices that a resumed job must repeat, by name.
  [[nodiscard]] Metadata recipe() const;

  TrainOptions options;  ///< With every default filled in.
  Device device;
  data::Shard shard;
  Collection pictures;
  Classifier classifier;
};

}  // namespace volute::cli
