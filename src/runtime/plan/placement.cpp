#include "runtime/plan/placement.hpp"

#include <algorithm>

namespace volute::runtime {
namespace {

std::size_t padded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

class Placer {
 public:
  Placer(const Schedule& schedule, Placement& placement)
      : schedule_(schedule), slots_(schedule.trace.slots), placement_(placement), reads_left_(slots_.size()) {}

  void run() {
    const std::vector<int> order = schedule_.order();
    for (const int index : order) {
      for (const Place& place : schedule_.reads(schedule_.steps[index])) ++reads_left_[place.slot];
    }
    for (int slot = 0; slot < std::ssize(slots_); ++slot) {
      if (slots_[slot].record < 0) add_home(slot).input = slot;
    }
    for (const int index : order) place(schedule_.steps[index]);
  }

 private:
  Home& add_home(int slot) {
    placement_.home_of[slot] = static_cast<int>(placement_.homes.size());
    const std::size_t bytes = static_cast<std::size_t>(slots_[slot].count) * size_of(slots_[slot].dtype);
    return placement_.homes.emplace_back(Home{.bytes = bytes, .first_step = placement_.steps.size()});
  }

  // An input that a map's output can overwrite element by element, because this is its last read. Otherwise -1.
  [[nodiscard]] int dead_input(const Loop& loop, int output, const std::vector<int>& taken) const {
    for (const Port& port : loop.inputs) {
      if (port.slot >= 0 && reads_left_[port.slot] == 1 && !schedule_.escapes[port.slot] && loop.is_linear(port) &&
          slots_[port.slot].count == loop.count && size_of(slots_[port.slot].dtype) == size_of(slots_[output].dtype) &&
          !std::ranges::contains(taken, port.slot)) {
        return port.slot;
      }
    }
    return -1;
  }

  void place(const Step& step) {
    std::vector<int>& home_of = placement_.home_of;
    const std::vector<int> written = Schedule::writes(step);
    bool launches = step.record == nullptr || step.record->kind != RecordKind::blank;
    if (step.overwrites >= 0) home_of[written[0]] = home_of[step.overwrites];
    for (const Loop& loop : step.loops) {
      if (step.record != nullptr || step.overwrites >= 0 || loop.rows) break;
      std::vector<int> taken;
      for (const Loop::Output& output : loop.outputs) {
        const int dead = schedule_.is_stored(output.slot) ? dead_input(loop, output.slot, taken) : -1;
        if (dead < 0) continue;
        home_of[output.slot] = home_of[taken.emplace_back(dead)];
        launches = !loop.is_plain_copy();
      }
    }
    for (const int slot : written) {
      const bool required = step.record != nullptr && slot == step.record->slot && step.loops.empty();
      if (!required && !schedule_.is_stored(slot)) continue;
      if (home_of[slot] < 0) add_home(slot);
      Home& home = placement_.homes[home_of[slot]];
      home.last_step = home.last_write = placement_.steps.size();
      if (schedule_.escapes[slot]) home.result = slot;
    }
    for (const Place& read : schedule_.reads(step)) {
      --reads_left_[read.slot];
      placement_.homes[home_of[read.slot]].last_step = placement_.steps.size();
    }
    if (launches) placement_.steps.push_back(&step);
  }

  const Schedule& schedule_;
  const std::vector<Slot>& slots_;
  Placement& placement_;
  std::vector<int> reads_left_;
};

}  // namespace

Placement::Placement(const Schedule& schedule) : home_of(schedule.trace.slots.size(), -1) {
  Placer(schedule, *this).run();
}

std::size_t Arena::take(std::size_t bytes) {
  bytes = padded(bytes);
  auto best = gaps_.end();
  for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
    if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
  }
  // With no gap that is large enough, the span grows, from a gap at its end if there is one.
  if (best == gaps_.end() && !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) --best;
  const auto [offset, room] =
      best != gaps_.end() ? std::pair(best->first, best->second) : std::pair(size_, std::size_t{0});
  gaps_.erase(offset);
  if (room > bytes) gaps_.emplace(offset + bytes, room - bytes);
  size_ = std::max(size_, offset + bytes);
  return offset;
}

void Arena::give_back(std::size_t offset, std::size_t bytes) {
  auto gap = gaps_.emplace(offset, padded(bytes)).first;
  if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  while (const auto next = gaps_.extract(gap->first + gap->second)) gap->second += next.mapped();
}

}  // namespace volute::runtime
