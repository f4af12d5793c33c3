// Asks PyTorch for results, and compares Volute's with them.
//
//   VOLUTE_PEER_PYTHON  a Python with torch and torchvision
//   VOLUTE_TEST_DEVICE  the device under test: cpu by default
//   VOLUTE_TEST_DTYPES  the dtypes under test: "f64 f32 bf16 f16" by default
//   VOLUTE_TEST_ORACLE  oracle.py, if the sources have moved since the build
#pragma once

#include <string>
#include <vector>

#include <volute/tensor.hpp>

namespace parity {

using namespace volute;
using Tensors = std::vector<Tensor>;

Device device();
std::vector<DType> dtypes();

/// Calls a function of oracle.py. The answer is on the default device.
TensorMap ask(const std::vector<std::string>& call);

/// The entries whose keys start with "prefix.", without that.
TensorMap under(const TensorMap& answer, const std::string& prefix);

/// The entries "prefix.0", "prefix.1" and so on, on the device under test. Those in f64 are converted to `dtype`.
Tensors numbered(const TensorMap& answer, const std::string& prefix, DType dtype);

/// The relative L2 error. It is infinite if the shapes differ, or the places of values that are not finite.
double error_of(const Tensor& got, const Tensor& want);

/// What error one op may have.
double tolerance(DType dtype);

/// Checks that error_of is within the limit, and says so in full if it is not.
void compare(const std::string& what, const Tensor& got, const Tensor& want, double limit);

}  // namespace parity
