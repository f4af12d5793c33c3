// `volute check-backend`.
#include <fmt/format.h>
#include <volute/runtime.hpp>

#include <CLI/CLI.hpp>
#include <memory>

#include "check.hpp"

namespace volute::cli {
namespace {

struct CheckArguments {
  std::string device;
  check::Options options;
  bool list = false;
  bool verbose = false;
};

// One entry for each case. Of its failures, the first is shown.
std::size_t print_failures(const CheckArguments& arguments, const std::vector<check::Failure>& failures) {
  std::size_t cases = 0;
  for (auto first = failures.begin(), last = first; first != failures.end(); first = last, ++cases) {
    std::string algorithms;
    for (; last != failures.end() && last->name == first->name; ++last) {
      algorithms += last->algorithm ? fmt::format(" {}", *last->algorithm) : " unforced";
    }
    const check::Options& options = arguments.options;
    fmt::println("FAILED {} (algorithm{})\n  {}", first->name, algorithms, first->reason);
    fmt::println("  volute check-backend {} --seed {} --random {} --filter '{}'{}{}", arguments.device, options.seed,
                 options.random_shapes, first->name, options.eager ? " --eager" : "",
                 first->algorithm ? fmt::format(" --algorithm {}", *first->algorithm) : "");
  }
  return cases;
}

void print_names(const char* label, const std::vector<std::string>& names) {
  for (const std::string& name : names) fmt::println("{}{}", label, name);
}

void check_backend(const CheckArguments& arguments) {
  const std::vector<std::string> names = check::case_names(arguments.options);
  if (names.empty()) {
    throw Error(fmt::format("no case has all the words '{}'; --list shows their names", arguments.options.filter));
  }
  if (arguments.list) return print_names("", names);

  const Device device(arguments.device);
  fmt::println("checking {} cases on {}: {}", names.size(), to_string(device), device.description());
  std::fflush(stdout);
  const check::Report report = check::run(device, arguments.options);
  if (arguments.verbose) {
    print_names("lowered   ", report.lowered);
    print_names("fallback  ", report.fallback);
    print_names("skipped   ", report.skipped);
  }
  const std::size_t failed = print_failures(arguments, report.failures);
  fmt::println("{} native, {} lowered, {} fallback; {} runs with every algorithm", report.native.size(),
               report.lowered.size(), report.fallback.size(), report.runs);
  fmt::println("{} passed, {} failed, {} skipped", names.size() - report.skipped.size() - failed, failed,
               report.skipped.size());
  if (failed > 0) throw CLI::RuntimeError(1);
}

}  // namespace

void add_check_backend(CLI::App& app) {
  const auto arguments = std::make_shared<CheckArguments>();
  check::Options& options = arguments->options;
  CLI::App& command = *app.add_subcommand("check-backend", "Compare a backend's results with the reference's");
  command.add_option("device", arguments->device, "A backend or device, such as cpu or cuda:1")->required();
  command.add_option("--filter", options.filter, "Words that a case's name must have, such as 'depthwise bf16'");
  command.add_option("--seed", options.seed, "Chooses the values and the random shapes");
  command.add_option("--random", options.random_shapes, "How many random convolution shapes to add")
      ->check(CLI::Range(0, 10000));
  command.add_option("--algorithm", options.algorithm, "Try only this place in the backend's lists of algorithms")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--jobs", options.threads, "How many cases run at once; 0 is one for each core")
      ->check(CLI::Range(0, 1024));
  command.add_flag("--eager", options.eager, "Run each op at its call, with no fusion")->envname("VOLUTE_EAGER");
  command.add_flag("--list", arguments->list, "Print the cases' names, and run nothing");
  command.add_flag("--verbose", arguments->verbose, "Name the cases that were lowered, fell back or were skipped");
  command.callback([arguments] { check_backend(*arguments); });
}

}  // namespace volute::cli
