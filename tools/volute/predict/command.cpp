#include <CLI/CLI.hpp>
#include <memory>

#include "classifier.hpp"
#include "commands.hpp"
#include "predict/predict.hpp"

namespace volute::cli {

void add_predict(CLI::App& app) {
  const auto options = std::make_shared<PredictOptions>();
  CLI::App& command = *app.add_subcommand("predict", "Print the likeliest classes of JPEG and PNG files");
  const CLI::Range positive(std::int64_t{1}, std::int64_t{1} << 24);
  command.add_option("pictures", options->pictures, "JPEG or PNG files")->required()->default_str("");
  command.add_option("--weights", options->weights, "From volute train, or from PyTorch as safetensors")->required();
  command.add_option("--model", options->model, "The network (default: the one that the weights fit)")
      ->check(CLI::IsMember(model_names()));
  command.add_option("--labels", options->labels,
                     "Class names, one on each line (default: the weights' own, or ImageNet's)");
  command.add_option("--size", options->size, "The side of the network's input (default: as trained, or 224)")
      ->check(positive)
      ->default_str("");
  command.add_option("--top", options->top, "How many classes to print")->check(positive);
  command.add_option("--device", options->device, "Such as cpu, cuda or cuda:1 (default: the best)");
  command.callback([options] { predict(*options); });
}

}  // namespace volute::cli
