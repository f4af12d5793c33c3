#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/plan/plan.hpp"

namespace volute::runtime {

/// Times every launch while VOLUTE_PROFILE names a file. At exit it writes a trace there, and a table by kernel to
/// standard error.
class Profiler {
 public:
  /// Null unless it is on.
  static Profiler* active();

  void time_launches(DeviceState& device, const Plan& plan, std::span<const vl_launch> launches);
  void time_replay(DeviceState& device, const Plan& plan, const std::function<void()>& replay);

 private:
  struct Span {
    const std::string* name;
    const DeviceState* device;
    double start;
    double seconds;
    double floor;
    const char* note;
  };
  struct Total {
    std::int64_t calls = 0;
    double seconds = 0;
    double floor = 0;
  };
  /// The table leaves out runs that were cold or untuned, unless there are no others.
  struct Totals {
    Total settled;
    Total all;
  };

  explicit Profiler(std::string path) : path_(std::move(path)) {}
  Totals& add(const std::string& name, Span span);
  void write_trace() const;
  void print_table() const;

  std::string path_;
  std::mutex mutex_;
  std::vector<Span> spans_;
  std::map<std::string, Totals> totals_;
  Total replays_;
};

}  // namespace volute::runtime
