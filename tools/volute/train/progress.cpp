#include "train/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

namespace volute::cli {

Progress::Progress(std::int64_t done, std::int64_t steps_in_epoch, std::int64_t epochs, double pictures_in_step,
                   bool silent)
    : first_(done),
      steps_in_epoch_(steps_in_epoch),
      epochs_(epochs),
      pictures_in_step_(pictures_in_step),
      silent_(silent),
      terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::show(std::int64_t done, double loss) {
  constexpr std::int64_t width = 20;
  since_shown_ = {};
  if (silent_) return;
  const std::int64_t total = epochs_ * steps_in_epoch_;
  const double pace = (done - first_) / since_start_.seconds();
  const std::int64_t left = std::llround((total - done) / pace);
  const std::string status =
      fmt::format("{:3}% epoch {}/{}, loss {:.3f}, {:.0f} img/s, {}:{:02} left", 100 * done / total,
                  (done - 1) / steps_in_epoch_ + 1, epochs_, loss, pace * pictures_in_step_, left / 60, left % 60);
  if (terminal_) {
    // Wrapping is off meanwhile, so that a narrow window cuts the line short.
    fmt::print(stderr, "\r\33[?7l[{:-<{}}] {}\33[K\33[?7h", std::string(width * done / total, '#'), width, status);
    drawn_ = true;
  } else {
    fmt::println(stderr, "{}", status);
  }
}

void Progress::say(const std::string& line) {
  if (silent_) return;
  clear();
  fmt::println("{}", line);
  std::fflush(stdout);
}

void Progress::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\33[K", stderr);
}

}  // namespace volute::cli
