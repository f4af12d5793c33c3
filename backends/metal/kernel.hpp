// One op, compiled as an MPSGraphExecutable.
#pragma once

#include <volute/backend/plugin.hpp>

#include "queue.hpp"

namespace volute::metal {

class Kernel : public backend::Kernel {
 public:
  /// Whether MPSGraph can be trusted with the task.
  static bool takes(const vl_task& task);

  Kernel(Queue& queue, const vl_op& op);
  void run(backend::Stream* stream, const vl_launch& launch) const override;

 private:
  Id feed(Id commands, const Port& port, const vl_launch& launch) const;
  void encode(Id commands, const vl_launch& launch) const;

  Queue& queue_;
  Retained executable_;
  std::vector<Port> feeds_;  // In the executable's order, like the results.
  std::vector<Port> results_;
  bool may_overwrite_inputs_;
};

}  // namespace volute::metal
