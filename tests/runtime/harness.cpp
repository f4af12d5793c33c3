#include "harness.hpp"

#include <volute/nn.hpp>

#include <catch2/catch_session.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "support/scratch_folder.hpp"

namespace {

const char* program = nullptr;
vl::Device device;

}  // namespace

vl::Device test_device() { return device; }

bool device_replays() { return device.backend() == "cuda" || device.backend() == "simulated"; }

std::string run_in_new_process(const std::string& variables, const std::string& test_case) {
  const ScratchFolder folder;
  const std::string command = variables + " '" + program + "' '" + test_case + "' >'" + folder / "log" + "' 2>&1";
  if (std::system(command.c_str()) != 0) throw std::runtime_error(command + " failed:\n" + read_file(folder / "log"));
  return read_file(folder / "log");
}

double relative_error(const vl::Tensor& actual, const vl::Tensor& expected, double floor) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) return INFINITY;
  const std::vector<double> given = actual.to_vector<double>();
  const std::vector<double> right = expected.to_vector<double>();
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    errors += (given[i] - right[i]) * (given[i] - right[i]);
    squares += right[i] * right[i];
  }
  return errors == 0 ? 0 : std::sqrt(errors) / (std::sqrt(squares) + floor);
}

int main(int argc, char** argv) {
  constexpr int skipped = 4;
  program = argv[0];
  if (const char* name = std::getenv("VOLUTE_TEST_DEVICE")) {
    if (std::string_view(name) == "simulated") register_simulated_backend();
    try {
      device = vl::Device(name);
    } catch (const vl::Error& error) {
      std::printf("skipped: %s\n", error.what());
      return skipped;
    }
  }
  return Catch::Session().run(argc, argv);
}

vl::nn::Sequential small_net() {
  namespace nn = vl::nn;
  nn::Sequential net(nn::Conv2d(4, 16, 3, {.padding = 1}), nn::BatchNorm2d(16), nn::ReLU(),
                     nn::Conv2d(16, 16, 3, {.groups = 16}), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(16 * 9, 16),
                     nn::ReLU(), nn::Linear(16, 4));
  net.to(test_device());
  return net;
}
