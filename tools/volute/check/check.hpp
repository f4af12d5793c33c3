// Checks a backend against the reference, through the public API.
#pragma once

#include <volute/device.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace volute::check {

struct Options {
  std::string filter = {};            ///< Words that must all be in a case's name.
  std::uint32_t seed = 1;             ///< Chooses the values, and the random shapes.
  int random_shapes = 18;             ///< How many convolutions to add to the table, with a third as many of other ops.
  std::optional<int> algorithm = {};  ///< The one place in the backend's lists to try, rather than all.
  int threads = 0;                    ///< How many cases run at once; 0 is one for each core.
  bool eager = false;                 ///< Runs the backend with no fusion. The reference always has none.
};

struct Failure {
  std::string name;
  std::optional<int> algorithm;  ///< Empty if the runtime chose.
  std::string reason;
};

/// The names of the cases by how they ran, and what went wrong.
struct Report {
  std::vector<std::string> native;
  std::vector<std::string> lowered;   ///< The core rewrote an op as others that the backend has.
  std::vector<std::string> fallback;  ///< An op ran on the default device.
  std::vector<std::string> skipped;   ///< The device lacks the dtype.
  int runs = 0;                       ///< A case runs once more for each algorithm.
  std::vector<Failure> failures;
};

/// The names of the cases that the options select.
std::vector<std::string> case_names(const Options& options);

/// Runs them. It uses process-wide settings, so nothing else may use the runtime meanwhile.
Report run(const Device& device, const Options& options);

}  // namespace volute::check
