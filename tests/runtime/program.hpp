// Random training programs. A seed fixes a program, whichever way the runtime runs it.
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

std::vector<Observation> run_program(const ProgramOptions& options);
