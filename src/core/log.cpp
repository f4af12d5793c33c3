#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <array>
#include <cstdlib>
#include <mutex>

#include "core/fail.hpp"

namespace volute {
namespace {

using Sink = std::function<void(LogLevel, std::string_view)>;

constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err,
                            spdlog::level::off};

spdlog::level::level_enum native(LogLevel level) { return levels[static_cast<std::size_t>(level)]; }

// A logger of our own leaves spdlog's registry to the program.
struct Log {
  Log() {
    logger.set_pattern("[%T.%e volute %^%l%$] %v");
    logger.set_level(spdlog::level::warn);
    const char* name = std::getenv("VOLUTE_LOG");
    if (name == nullptr || *name == 0) return;
    // spdlog takes a name that it does not know for "off".
    const spdlog::level::level_enum level = spdlog::level::from_str(name);
    if (level != spdlog::level::off || std::string_view(name) == "off") {
      logger.set_level(level);
    } else {
      logger.warn(std::string("VOLUTE_LOG should be debug, info, warning, error or off, not ") + name);
    }
  }

  spdlog::logger logger{"volute", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
  std::recursive_mutex mutex;
  Sink sink;
};

Log& log() {
  static Log& instance = *new Log;  // Static tensors may log at exit.
  return instance;
}

}  // namespace

std::string format_arguments(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

bool logs(LogLevel level) { return log().logger.should_log(native(level)); }

void write_log(LogLevel level, std::string_view message) {
  const std::scoped_lock lock(log().mutex);
  if (log().sink) return log().sink(level, message);
  log().logger.log(native(level), spdlog::string_view_t(message.data(), message.size()));
}

void set_log_level(LogLevel level) { log().logger.set_level(native(level)); }

void set_log_sink(Sink sink) {
  const std::scoped_lock lock(log().mutex);
  log().sink = std::move(sink);
}

}  // namespace volute
