// What a job measures, and the files that show it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "classifier.hpp"
#include "train/pictures.hpp"

namespace volute::cli {

struct Epoch {
  double train_loss;
  double train_accuracy;
  double test_loss;
  double test_accuracy;
  double seconds;
};

/// What the model made of one test picture.
struct Verdict {
  std::int64_t predicted;
  double confidence;
  double loss;
};

std::string metrics_csv(const std::vector<Epoch>& epochs);
/// One page that needs no other file: the curves, the confusion matrix and the worst mistakes.
std::string report_html(const Classifier& classifier, const Collection& pictures, const std::vector<Epoch>& epochs,
                        const std::vector<Verdict>& verdicts);

}  // namespace volute::cli
