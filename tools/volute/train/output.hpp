// The folder that a job writes to.
#pragma once

#include <string>

namespace volute::cli {

inline constexpr const char* checkpoint_file = "/checkpoint.safetensors";
inline constexpr const char* model_file = "/model.safetensors";
inline constexpr const char* metrics_file = "/metrics.csv";
inline constexpr const char* report_file = "/report.html";

/// While it lives, no other job uses the folder.
class OutputClaim {
 public:
  /// Makes the folder, and clears away what a killed job was writing. Refuses to write over an earlier job's results,
  /// unless that job is resumed.
  OutputClaim(const std::string& folder, bool resume);
  OutputClaim(const OutputClaim&) = delete;
  OutputClaim& operator=(const OutputClaim&) = delete;
  ~OutputClaim();

 private:
  int descriptor_ = -1;
};

}  // namespace volute::cli
