#include <volute/models.hpp>

#include <CLI/CLI.hpp>
#include <memory>

#include "bench/bench.hpp"
#include "commands.hpp"

namespace volute::cli {

void add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& bench = *app.add_subcommand("bench", "Time convolutions, models or ops")->require_subcommand(1);
  const auto add = [&](const char* name, const char* description, void (*run)(const BenchOptions&)) {
    CLI::App* command = bench.add_subcommand(name, description)->callback([options, run] { run(*options); });
    command->add_option("--device", options->device, "Such as cpu, cuda or cuda:1");
    command->add_option("--dtype", options->dtype)->check(CLI::IsMember({"f32", "bf16", "f16", "f64"}));
    return command;
  };

  CLI::App* conv = add("conv", "Time the three passes of each convolution in a file, as CSV", bench_conv);
  conv->add_option("--shapes", options->shapes, "A CSV file like tools/compare/conv-shapes.csv")->required();
  conv->add_option("--filter", options->filter, "Only shapes with this in their name or path");

  std::vector<std::string> names = models::names();
  names.emplace_back("mlp");
  const CLI::Range positive(std::int64_t{1}, std::int64_t{1} << 24);
  CLI::App* model = add("model", "Time a step of training or inference", bench_model);
  model->add_option("name", options->model)->required()->check(CLI::IsMember(names));
  model->add_option("--batch", options->batch)->check(positive);
  model->add_option("--size", options->size, "The input's side or length")->check(positive);
  model->add_option("--job", options->job)->check(CLI::IsMember({"train", "infer"}));
  model->add_option("--read-loss", options->read_loss, "Read the loss before backward(), or after the update")
      ->check(CLI::IsMember({"never", "before", "after"}));
  model->add_option("--steps", options->steps, "Time this many steps one by one, and print percentiles")
      ->check(positive)
      ->default_str("");
  model->add_flag("--varying", options->varying, "Give each step an input size of its own");

  add("ops", "Time each family of ops, forward and with backward, as CSV", bench_ops)
      ->add_option("--filter", options->filter, "Only ops with this in their name");
}

}  // namespace volute::cli
