#include "runtime/settings.hpp"

#include <cstdlib>
#include <string_view>

#include "core/fail.hpp"
#include "core/hash.hpp"

namespace volute {
namespace {

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != 0 && std::string_view(value) != "0";
}

// Ops run under the settings that were in force at their call.
template <class T>
void change(std::atomic<T>& setting, T value) {
  if (setting != value) flush();
  setting = value;
}

}  // namespace

runtime::Settings::Settings() : eager(is_set("VOLUTE_EAGER")), debug_memory(is_set("VOLUTE_DEBUG_MEMORY")) {}

std::uint64_t runtime::Settings::fingerprint() const {
  return Hash().add(deterministic.load(), allow_tf32.load(), threads.load(), forced_algorithm.load()).value();
}

using runtime::settings;

void eager(bool on) { change(settings().eager, on); }
void deterministic(bool on) { change(settings().deterministic, on); }
void allow_tf32(bool on) { change(settings().allow_tf32, on); }
void allow_fallback(bool on) { settings().allow_fallback = on; }
void freeze(bool on) { change(settings().frozen, on); }

void set_threads(int count) {
  require(count >= 0 && count <= 4096, "set_threads: expected a count from 0 to 4096, not {}", count);
  change(settings().threads, count);
}

int force_algorithm(int index) {
  flush();
  settings().forced_algorithm = index;
  return settings().most_algorithms.exchange(0);
}

void warm_up(const std::function<void()>& work) {
  // Work whose shapes keep changing never settles.
  constexpr int most_calls = 16;
  const std::int64_t& unsettled = runtime::this_thread().unsettled_flushes;
  std::int64_t before = -1;
  for (int call = 0; call < most_calls && before != unsettled; ++call) {
    before = unsettled;
    work();
    synchronize();
  }
}

}  // namespace volute
