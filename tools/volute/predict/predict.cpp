#include "predict/predict.hpp"

#include <fmt/format.h>
#include <volute/autograd.hpp>
#include <volute/ops/reduce.hpp>

#include <algorithm>
#include <cstdio>

#include "classifier.hpp"
#include "resources.hpp"

namespace volute::cli {
namespace {

Classifier open_classifier(const PredictOptions& options) {
  Classifier classifier;
  classifier.read_description(options.weights);
  if (!options.model.empty()) classifier.model = options.model;
  if (!options.labels.empty()) classifier.classes = read_class_names(options.labels);
  if (options.size != 0) classifier.input.framing.size = options.size;
  classifier.build_from(options.weights, false);
  classifier.network->eval();
  return classifier;
}

}  // namespace

void predict(const PredictOptions& options) {
  const Device device = options.device.empty() ? best_device() : Device(options.device);
  const Classifier classifier = open_classifier(options);
  classifier.network->to(device);
  const NoGrad no_grad;
  int unread = 0;
  for (const std::string& path : options.pictures) {
    Tensor picture;
    try {
      picture = data::load_image(path, classifier.input);
    } catch (const Error& error) {
      fmt::println(stderr, "volute: {}", error.what());
      ++unread;
      continue;
    }
    const Tensor logits = classifier(picture.unsqueeze(0).to(device))[0];
    const Sorted best = topk(softmax(logits, 0), std::min(options.top, logits.size(0)));
    const auto chances = best.values.to_vector<float>();
    const auto labels = best.indices.to_vector<std::int64_t>();
    fmt::println("{}", path);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      fmt::println("{:8.2f}% {:5}  {}", 100 * chances[i], labels[i], classifier.classes[labels[i]]);
    }
  }
  if (unread > 0) throw Error(fmt::format("{} of {} pictures could not be read", unread, options.pictures.size()));
}

}  // namespace volute::cli
