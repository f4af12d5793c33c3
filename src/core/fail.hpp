// Error messages and log lines, formatted by fmt. Shapes, dtypes and devices can be arguments.
#pragma once

#include <fmt/base.h>
#include <volute/device.hpp>
#include <volute/dtype.hpp>
#include <volute/runtime.hpp>
#include <volute/shape.hpp>

#include <concepts>
#include <string>
#include <string_view>

template <class T>
  requires std::same_as<T, volute::Shape> || std::same_as<T, volute::DType> || std::same_as<T, volute::Device>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", volute::to_string(value));
  }
};

namespace volute {

std::string format_arguments(fmt::string_view format, fmt::format_args arguments);
void write_log(LogLevel level, std::string_view message);
bool logs(LogLevel level);

/// fmt::format, without its heavy header.
template <class... Args>
std::string text(fmt::format_string<const Args&...> format, const Args&... args) {
  return format_arguments(format.str, fmt::make_format_args(args...));
}

/// Throws Error. Messages read "op: what was expected, and what was given".
template <class... Args>
[[noreturn]] __attribute__((noinline, cold)) void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(text(format, args...));
}

template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) fail(format, args...);
}

template <class... Args>
void log_line(LogLevel level, fmt::format_string<const Args&...> format, const Args&... args) {
  if (logs(level)) write_log(level, text(format, args...));
}

}  // namespace volute
