// The `volute` command.
#include <fmt/base.h>
#include <volute/device.hpp>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>

#include "commands.hpp"

namespace volute::cli {
namespace {

void list_devices() {
  for (const BackendStatus& backend : backends()) {
    if (!backend.failure.empty()) {
      fmt::println("{:<12}not available: {}", backend.name, backend.failure);
    } else if (backend.devices.empty()) {
      fmt::println("{:<12}not available: it found no device", backend.name);
    }
    for (const Device& device : backend.devices) fmt::println("{:<12}{}", to_string(device), device.description());
  }
}

int run(int argc, char** argv) {
  CLI::App app("Trains, runs, times and checks models on the Volute deep learning runtime.", "volute");
  app.set_version_flag("--version", VOLUTE_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  app.add_subcommand("devices", "List each backend's devices and libraries, or why it did not load")
      ->callback(list_devices);
  add_train(app);
  add_predict(app);
  add_bench(app);
  add_check_backend(app);
  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace volute::cli

int main(int argc, char** argv) {
  try {
    return volute::cli::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::println(stderr, "volute: {}", error.what());
    return 1;
  }
}
