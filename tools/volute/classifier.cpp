#include "classifier.hpp"

#include <fmt/format.h>
#include <volute/io/files.hpp>
#include <volute/models.hpp>
#include <volute/nn.hpp>
#include <volute/ops/elementwise.hpp>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "resources.hpp"

namespace volute::cli {
namespace {

using Json = nlohmann::json;

const std::string description_key = "volute_classifier";

/// It has a convolution of each kind: with no groups, depthwise and grouped.
nn::Sequential small_network(std::int64_t channels, std::int64_t classes) {
  constexpr std::int64_t cells = 7;
  return nn::Sequential(
      nn::Conv2d(channels, 32, 3, {.padding = 1, .bias = false}), nn::MaxPool2d(2), nn::BatchNorm2d(32), nn::ReLU(),
      nn::Conv2d(32, 32, 3, {.padding = 1, .groups = 32, .bias = false}), nn::BatchNorm2d(32), nn::ReLU(),
      nn::Conv2d(32, 64, 1, {.bias = false}), nn::AdaptiveMaxPool2d(cells), nn::BatchNorm2d(64), nn::ReLU(),
      nn::Conv2d(64, 128, 3, {.padding = 1, .groups = 4, .bias = false}), nn::BatchNorm2d(128), nn::ReLU(),
      nn::Flatten(), nn::Dropout(0.25), nn::Linear(128 * cells * cells, classes));
}

std::unique_ptr<nn::Layer> create(const std::string& model, std::int64_t channels, std::int64_t classes) {
  if (model == small_model) return std::make_unique<nn::Sequential>(small_network(channels, classes));
  return models::create(model, {.classes = classes, .channels = channels});
}

/// Whether the weights have each of a model's parameters, with any numbers of channels and classes.
bool fits(const std::string& model, const TensorMap& weights) {
  constexpr std::int64_t open = 13;  // No model has this size of its own accord.
  return std::ranges::all_of(create(model, open, open)->named_parameters(), [&](const auto& parameter) {
    const auto found = weights.find(parameter.name);
    return found != weights.end() &&
           std::ranges::equal(parameter.value.shape(), found->second.shape(),
                              [&](std::int64_t own, std::int64_t given) { return own == open || own == given; });
  });
}

/// The model that the weights are for. If they fit none, it is the one that the user named.
std::string model_for(const TensorMap& weights, const std::string& path, const std::string& named) {
  if (weights.contains("loader/position")) {
    throw Error(path + " is a checkpoint; finish its job with --resume, and take model.safetensors");
  }
  if (!named.empty() && fits(named, weights)) return named;
  for (const std::string& model : model_names()) {
    if (!fits(model, weights)) continue;
    if (!named.empty()) throw Error(fmt::format("{} holds the weights of {}, not of {}", path, model, named));
    return model;
  }
  if (named.empty()) throw Error(path + " fits none of the models; give --model to see how it differs from one");
  return named;
}

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names = models::names();
  std::erase_if(names, [](const std::string& name) { return name.starts_with("unet") || name.starts_with("vocoder"); });
  names.emplace_back(small_model);
  return names;
}

void Classifier::read_description(const std::string& path) {
  const Metadata metadata = load_metadata(path);
  if (!metadata.contains(description_key)) return;
  try {
    const Json description = Json::parse(metadata.at(description_key));
    description.at("model").get_to(model);
    description.at("classes").get_to(classes);
    description.at("centre").get_to(input.framing.centre);
    input.framing.size = description.at("size").get<std::vector<std::int64_t>>();
  } catch (const Json::exception& error) {
    throw Error(fmt::format("{}: its description is damaged: {}", path, error.what()));
  }
}

void Classifier::build() { network = create(model, input.channels, std::ssize(classes)); }

void Classifier::build_from(const std::string& path, bool new_head) {
  TensorMap weights = load(path);
  model = model_for(weights, path, model);
  const auto parameters = create(model, 1, 1)->named_parameters();
  const std::string& stem = parameters.front().name;
  const std::string& head = parameters.back().name;
  if (!weights.contains(stem) || weights[stem].rank() != 4 || !weights.contains(head) || weights[head].rank() != 1) {
    throw Error(fmt::format("{} does not hold the weights of {}, which begin with '{}' and end with '{}'", path, model,
                            stem, head));
  }
  input.channels = static_cast<int>(weights[stem].size(1));
  const std::int64_t count = new_head ? std::ssize(classes) : weights[head].size(0);
  network = create(model, input.channels, count);

  const std::string head_layer = head.substr(0, head.rfind('.') + 1);
  const bool other_head = count != weights[head].size(0);
  for (const auto& [name, fresh] : network->state_dict()) {
    if (other_head && name.starts_with(head_layer)) weights[name] = fresh;
  }
  try {
    network->load_state_dict(weights);
  } catch (const Error& error) {
    throw Error(fmt::format("{} does not fit {}: {}", path, model, error.what()));
  }
  if (classes.empty() && count == 1000) classes = read_class_names(shared_file("imagenet-classes.txt"));
  if (classes.empty()) classes.resize(count);
  if (std::ssize(classes) != count) {
    throw Error(fmt::format("{} tells {} classes apart, and there are {} names", path, count, classes.size()));
  }
}

void Classifier::save(const std::string& path) const {
  const Ints& size = input.framing.size;
  const Json description{{"model", model},
                         {"classes", classes},
                         {"size", std::vector(size.begin(), size.end())},
                         {"centre", input.framing.centre}};
  volute::save(path, network->state_dict(),
               {{"format", "pt"}, {description_key, description.dump(-1, ' ', false, Json::error_handler_t::replace)}});
}

Tensor Classifier::prepare(const Tensor& pictures) const {
  if (input.channels == 1) return data::normalize(pictures, {.mean = {0.45F}, .deviation = {0.225F}});
  return data::normalize(pictures.expand({-1, input.channels, -1, -1}));
}

}  // namespace volute::cli
