#pragma once

#include <span>

#include "runtime/plan/plan.hpp"

namespace volute::runtime {

/// Runs a plan's launches. Before each untuned one it times that task's algorithms on the same tensors, which is safe
/// because such an op never writes what it reads. The winners serve the plans that are made afterwards.
void run_and_tune(DeviceState& device, const Plan& plan, std::span<const vl_launch> launches);

}  // namespace volute::runtime
