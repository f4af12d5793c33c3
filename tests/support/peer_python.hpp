#pragma once

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <initializer_list>
#include <string>

/// Runs the Python that has NumPy, PyTorch and ONNX, which `tools/run test` provides. Without one, the test skips.
inline void run_peer_python(std::initializer_list<std::string> arguments) {
  const char* python = std::getenv("VOLUTE_PEER_PYTHON");
  if (python == nullptr) SKIP("VOLUTE_PEER_PYTHON is not set");
  std::string command = "'" + std::string(python) + "'";
  for (const std::string& argument : arguments) command += " '" + argument + "'";
  INFO(command);
  REQUIRE(std::system(command.c_str()) == 0);
}
