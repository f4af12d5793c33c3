// Random programs. A seed fixes a program, whichever way the runtime runs it.
#pragma once

#include <volute/tensor.hpp>

#include <string>
#include <vector>

struct ProgramOptions {
  unsigned seed;
  volute::DType dtype;
  /// Threads share one generator, so programs that run side by side draw no random tensors.
  bool alone = true;
};

/// A tensor that the program read at once, or kept until its end.
struct Observation {
  std::string name;
  volute::Tensor value;
};

/// Trains a random network, with reads, branches, exceptions and the like along the way.
std::vector<Observation> run_program(const ProgramOptions& options);
/// Differentiates a tangle of views, writes and reductions over f32 tensors of any shape.
std::vector<Observation> run_tangle(const ProgramOptions& options);
