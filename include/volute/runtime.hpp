// When queued ops run, and the process-wide settings that say how.
#pragma once

#include <volute/device.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace volute {

/// Starts the ops that this thread has queued, without waiting for them.
VOLUTE_API void flush();
/// Runs this thread's queued ops, waits for the device, and throws any index error that they met.
VOLUTE_API void synchronize(const Device& device);
/// The same, for every device that this thread has used.
VOLUTE_API void synchronize();

/// Runs each op at its call, with no fusion or replay. VOLUTE_EAGER=1 sets it.
VOLUTE_API void eager(bool on);
/// Picks algorithms by heuristic alone, so that a seed and a thread count give the same bits on every run.
VOLUTE_API void deterministic(bool on);
/// Lets f32 convolutions and matrix products round their operands to TF32.
VOLUTE_API void allow_tf32(bool on);
/// Whether an op that a backend lacks runs on the default device (it does by default), or throws.
VOLUTE_API void allow_fallback(bool on);
/// How many threads CPU kernels use. 0, the default, is one for each core that the process may use.
VOLUTE_API void set_threads(int count);
/// Where compiled kernels and tuning results are kept; nowhere if empty. VOLUTE_CACHE_DIR sets it.
VOLUTE_API void set_cache_directory(const std::string& path);

/// For testing backends: every task takes the algorithm at this place in its list, or the first if the list is shorter.
/// -1 ends that. Returns the length of the longest list that was met since the last call.
VOLUTE_API int force_algorithm(int index);

/// Calls `work` until all that it needs is compiled, tuned and captured, for every thread. It should read its results.
VOLUTE_API void warm_up(const std::function<void()>& work);
/// While on, nothing is tuned or captured, and work that needs a new kernel throws rather than stall.
VOLUTE_API void freeze(bool on);

enum class LogLevel : std::uint8_t { debug, info, warning, error, off };

/// The least level that is logged: warning by default. VOLUTE_LOG sets it by name.
VOLUTE_API void set_log_level(LogLevel level);
/// Sends messages to a function, from any thread. An empty one sends them to standard error again.
VOLUTE_API void set_log_sink(std::function<void(LogLevel, std::string_view)> sink);

}  // namespace volute
