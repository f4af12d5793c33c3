// Telling the user how a job goes.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace volute::cli {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

/// Draws a bar on standard error if that is a terminal, and otherwise writes a plain line now and then.
class Progress {
 public:
  /// Counts are in steps. A `silent` one shows nothing.
  Progress(std::int64_t done, std::int64_t steps_in_epoch, std::int64_t epochs, double pictures_in_step, bool silent);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Whether it is time for show().
  [[nodiscard]] bool due() const { return since_shown_.seconds() > (terminal_ ? 0.2 : 10); }
  void show(std::int64_t done, double loss);
  /// Writes a line that stays, on standard output.
  void say(const std::string& line);

 private:
  void clear();

  std::int64_t first_;
  std::int64_t steps_in_epoch_;
  std::int64_t epochs_;
  double pictures_in_step_;
  bool silent_;
  bool terminal_;
  bool drawn_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace volute::cli
