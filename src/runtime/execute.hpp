#pragma once

#include "core/hash.hpp"
#include "runtime/trace.hpp"

namespace volute::runtime {

/// Launches a trace's work, and gives each result that is still held its memory or its recipe. `hash` covers the
/// trace. If it throws for lack of memory or of a kernel, nothing has run, and the ready values are as they were.
void execute(DeviceState& device, const Trace& trace, Hash hash);

}  // namespace volute::runtime
