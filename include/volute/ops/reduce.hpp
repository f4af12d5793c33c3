// Ops along axes. Tensor has sum, mean, max, min and argmax as methods. No axes means all of them.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <optional>

namespace volute {

/// The product. Integers give i64.
VOLUTE_API Tensor prod(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// Whether any element, or every one, is not zero.
VOLUTE_API Tensor any(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
VOLUTE_API Tensor all(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// The index of the first least element along an axis, or in the flattened tensor.
VOLUTE_API Tensor argmin(const Tensor& x, std::optional<int> axis = {}, bool keepdim = false);

struct VarianceOptions {
  double correction = 1;  ///< Taken off the count in the divisor: 0 gives the biased variance.
  bool keepdim = false;
};

/// The variance, computed without cancellation, and its root.
VOLUTE_API Tensor var(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});
VOLUTE_API Tensor stddev(const Tensor& x, const Ints& axes = {}, const VarianceOptions& options = {});
/// The vector norm of order p, which is positive and may be infinite.
VOLUTE_API Tensor norm(const Tensor& x, double p = 2, const Ints& axes = {}, bool keepdim = false);

/// log(sum(exp(x))), without overflow.
VOLUTE_API Tensor logsumexp(const Tensor& x, const Ints& axes = {}, bool keepdim = false);
/// exp(x) scaled to sum to 1 along an axis, and its logarithm.
VOLUTE_API Tensor softmax(const Tensor& x, int axis);
VOLUTE_API Tensor log_softmax(const Tensor& x, int axis);
/// The running sum. Integers give i64.
VOLUTE_API Tensor cumsum(const Tensor& x, int axis);

/// Elements, and the i64 places along the axis that they came from.
struct Sorted {
  Tensor values;
  Tensor indices;
};

/// Sorting is stable, and NaN is greatest.
[[nodiscard]] VOLUTE_API Sorted sort(const Tensor& x, int axis = -1, bool descending = false);
VOLUTE_API Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);
/// The k greatest or least elements, in order.
[[nodiscard]] VOLUTE_API Sorted topk(const Tensor& x, std::int64_t k, int axis = -1, bool largest = true);

/// Whether |a - b| <= atol + rtol * |b| everywhere. It waits for the values.
[[nodiscard]] VOLUTE_API bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8);

}  // namespace volute
