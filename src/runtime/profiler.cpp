#include "runtime/profiler.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"

namespace volute::runtime {
namespace {

constexpr std::size_t most_spans = 500'000;

const char* why_not_replayed(const DeviceState& device, const Plan& plan) {
  if (device.is_host()) return "not replayed: a host device has no launch cost to save";
  if (!plan.replayable) return "not replayed: it is short, or the backend cannot capture it";
  if (plan.captured) return "replayed on every other run while profiling";
  return plan.untuned ? "not replayed: it has yet to be tuned" : "not replayed: it has yet to recur";
}

}  // namespace

Profiler* Profiler::active() {
  static Profiler* const instance = []() -> Profiler* {
    const char* path = std::getenv("VOLUTE_PROFILE");
    if (path == nullptr || *path == 0) return nullptr;
    std::atexit([] {
      const std::scoped_lock lock(active()->mutex_);
      active()->write_trace();
      active()->print_table();
    });
    return new Profiler(path);
  }();
  return instance;
}

Profiler::Totals& Profiler::add(const std::string& name, Span span) {
  auto& [kept_name, totals] = *totals_.try_emplace(name).first;
  span.name = &kept_name;
  if (spans_.size() < most_spans) spans_.push_back(span);
  return totals;
}

void Profiler::time_launches(DeviceState& device, const Plan& plan, std::span<const vl_launch> launches) {
  Stream& stream = device.stream();
  std::vector<Stream::Mark> marks{stream.mark()};
  for (const vl_launch& launch : launches) {
    stream.run(launch);
    marks.push_back(stream.mark());
  }
  double start = marks[0].host_seconds;
  const double whole = stream.seconds_between(marks[0], marks.back());
  const std::scoped_lock lock(mutex_);
  add(text("plan of {} kernels", launches.size()), {nullptr, &device, start, whole, 0, why_not_replayed(device, plan)});
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const Kernel& kernel = *plan.launches[i].kernel;
    const double seconds = stream.seconds_between(marks[i], marks[i + 1]);
    const double floor = kernel.work.floor_seconds(device.info);
    Totals& totals = add(text("{} [{}]", kernel.work.name, kernel.algorithm),
                         {nullptr, &device, start, seconds, floor, plan.launches[i].reason});
    for (Total* total : {&totals.all, &totals.settled}) {
      if (total == &totals.all || (plan.runs > 1 && !plan.untuned))
        *total = {total->calls + 1, total->seconds + seconds, total->floor + floor};
    }
    start += seconds;
  }
}

void Profiler::time_replay(DeviceState& device, const Plan& plan, const std::function<void()>& replay) {
  const Stream::Mark start = device.stream().mark();
  replay();
  const double seconds = device.stream().seconds_between(start, device.stream().mark());
  const std::scoped_lock lock(mutex_);
  add(text("replay of {} kernels", plan.launches.size()), {nullptr, &device, start.host_seconds, seconds, 0, ""});
  replays_ = {replays_.calls + 1, replays_.seconds + seconds};
}

void Profiler::write_trace() const {
  nlohmann::json events = nlohmann::json::array();
  for (const Span& span : spans_) {
    events.push_back({{"name", *span.name},
                      {"cat", span.device->name},
                      {"ph", "X"},
                      {"pid", span.device->info.priority},
                      {"tid", span.device->index},
                      {"ts", (span.start - spans_[0].start) * 1e6},
                      {"dur", span.seconds * 1e6},
                      {"args", {{"floor_us", span.floor * 1e6}, {"note", span.note}}}});
  }
  std::ofstream file(path_);
  if (!(file << events << std::flush)) log_line(LogLevel::error, "the profile could not be written to {}", path_);
}

void Profiler::print_table() const {
  const bool any_settled =
      std::ranges::any_of(totals_, [](const auto& entry) { return entry.second.settled.calls > 0; });
  std::vector<std::pair<Total, std::string>> rows;
  Total sum;
  for (const auto& [name, totals] : totals_) {
    const Total& total = any_settled ? totals.settled : totals.all;
    if (total.calls > 0) rows.emplace_back(total, name);
    sum = {sum.calls + total.calls, sum.seconds + total.seconds, sum.floor + total.floor};
  }
  rows.emplace_back(sum, "all kernels");
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.first.seconds; });
  std::string table = " share    calls   total ms    us each  x floor  kernel\n";
  for (const auto& [total, name] : rows) {
    table += text("{:5.1f}% {:8} {:10.3f} {:10.1f} {:>8}  {}\n", 100 * total.seconds / sum.seconds, total.calls,
                  total.seconds * 1e3, total.seconds * 1e6 / static_cast<double>(total.calls),
                  total.floor > 0 ? text("{:.1f}", total.seconds / total.floor) : "", name);
  }
  if (replays_.calls > 0) table += text("{} replays took {:.3f} ms\n", replays_.calls, replays_.seconds * 1e3);
  std::fputs(table.c_str(), stderr);
}

}  // namespace volute::runtime
