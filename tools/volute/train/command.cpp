#include <CLI/CLI.hpp>
#include <memory>

#include "classifier.hpp"
#include "commands.hpp"
#include "train/train.hpp"

namespace volute::cli {

void add_train(CLI::App& app) {
  const auto options = std::make_shared<TrainOptions>();
  CLI::App& command = *app.add_subcommand("train", "Train or fine-tune a picture classifier");
  // These defaults depend on the data and the model.
  const auto add_derived = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->default_str("");
  };
  const CLI::Range positive(std::int64_t{1}, std::int64_t{1} << 24);

  command.add_option("--data", options->data, "A folder for each class, or IDX files (default: part of Fashion-MNIST)")
      ->check(CLI::ExistingDirectory);
  command.add_option("--model", options->model, "The network (default: that of --weights, or resnet18; IDX: small)")
      ->check(CLI::IsMember(model_names()));
  command.add_option("--weights", options->weights, "Weights to start from, as safetensors")->check(CLI::ExistingFile);
  CLI::Option* out =
      command.add_option("--out", options->out, "A folder for the model, metrics, report and checkpoint");
  command.add_flag("--resume", options->resume, "Go on from the checkpoint in --out, if there is one")->needs(out);
  command.add_option("--save-every", options->save_every, "Seconds between checkpoints within an epoch")
      ->check(CLI::Range(0.0, 1e9));

  command.add_option("--epochs", options->epochs, "Passes over the data")->check(positive);
  add_derived("--batch", options->batch, "Pictures in a step, over all processes (default: 32; IDX: 64)")
      ->check(positive);
  add_derived("--size", options->size, "The side of the network's input (default: 224; IDX: as stored)")
      ->check(positive);
  add_derived("--rate,--lr", options->rate, "The peak learning rate (default: 0.001; small: 0.005)")
      ->check(CLI::Range(1e-30, 1e30));
  command.add_option("--weight-decay", options->weight_decay, "AdamW's weight decay")->check(CLI::Range(0.0, 1e3));
  command.add_option("--mixup", options->mixup, "Mixup's alpha, or 0 for none")->check(CLI::Range(0.0, 1e3));
  command.add_flag("--no-flip", options->no_flip, "Never exchange left and right");
  command.add_option("--holdout", options->holdout, "The share to test on, if the data has no test folder")
      ->check(CLI::Range(0.001, 0.9));
  CLI::Option* seed = command.add_option("--seed", options->seed, "If given, a job on the CPU repeats bit for bit");

  command.add_option("--device", options->device, "Such as cpu, cuda or cuda:1 (default: the best)");
  command.add_option("--precision", options->precision, "That of convolutions and matrix products")
      ->check(CLI::IsMember({"f32", "bf16", "f16"}));
  add_derived("--threads", options->threads, "Threads for CPU kernels (default: one a core)")
      ->check(CLI::Range(1, 1024));
  add_derived("--workers", options->workers, "Threads that read pictures (default: one a core)")
      ->check(CLI::Range(0, 1024));
  command.add_flag("--sync-batch-norm", options->sync_batch_norm, "Under mpirun, normalise over all processes");

  command.callback([options, seed] {
    options->deterministic = seed->count() > 0;
    if (const int signal = train(*options)) throw CLI::RuntimeError(128 + signal);
  });
}

}  // namespace volute::cli
