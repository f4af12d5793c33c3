#pragma once

#include "runtime/plan/schedule.hpp"

namespace volute::runtime {

/// Schedules a loop with one output. It joins the loop that makes one of its inputs, or one that reads the same input,
/// where that saves a trip through memory. Otherwise it becomes a step of its own.
void schedule_loop(Schedule& schedule, const Loop& loop, int phase, const char* reason);

}  // namespace volute::runtime
