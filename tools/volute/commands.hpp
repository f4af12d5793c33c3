// Each adds a subcommand, which does its work in its callback and throws to fail.
#pragma once

#include <CLI/App.hpp>

namespace volute::cli {

void add_train(CLI::App& app);
void add_predict(CLI::App& app);
void add_bench(CLI::App& app);
void add_check_backend(CLI::App& app);

}  // namespace volute::cli
