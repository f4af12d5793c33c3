#include "runtime/random.hpp"

#include "runtime/record.hpp"

namespace volute::runtime {
namespace {

std::atomic<std::uint64_t> generator = 0;

std::int64_t take_from(RandomTape* tape, std::int64_t count) {
  if (tape != nullptr) return tape->take(count);
  // VL_UNIFORM steps by this much for each counter.
  return static_cast<std::int64_t>(generator.fetch_add(static_cast<std::uint64_t>(count) * 0x9E3779B97F4A7C15U));
}

}  // namespace

std::int64_t RandomTape::take(std::int64_t count) {
  if (next_ == draws_.size()) draws_.push_back(take_from(outer_, count));
  return draws_[next_++];
}

std::int64_t random_state() { return static_cast<std::int64_t>(generator.load()); }
void set_random_state(std::int64_t state) { generator = static_cast<std::uint64_t>(state); }
std::int64_t take_random(std::int64_t count) { return take_from(this_thread().random_tape, count); }

}  // namespace volute::runtime
