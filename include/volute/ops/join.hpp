// Joining, splitting, repeating and padding. Tensor has the views as methods.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <vector>

namespace volute {

/// Joins tensors along an axis that they have, or along a new one.
VOLUTE_API Tensor cat(const std::vector<Tensor>& tensors, int axis = 0);
VOLUTE_API Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);

/// Views of `size` elements along an axis; the last may be shorter.
[[nodiscard]] VOLUTE_API std::vector<Tensor> split(const Tensor& x, std::int64_t size, int axis = 0);
/// Views of the given sizes, which add up to the axis's.
[[nodiscard]] VOLUTE_API std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                                   int axis = 0);
/// At most `count` views of one size; the last may be shorter.
[[nodiscard]] VOLUTE_API std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, int axis = 0);
/// A view for each index along an axis, which they lack.
[[nodiscard]] VOLUTE_API std::vector<Tensor> unbind(const Tensor& x, int axis = 0);

/// A view with the given axes reversed.
VOLUTE_API Tensor flip(const Tensor& x, const Ints& axes);
/// Moves elements `shift` places along an axis, and those that fall off come back at the other end.
VOLUTE_API Tensor roll(const Tensor& x, std::int64_t shift, int axis);
/// Tiles x, with a count for each axis. More counts than axes add leading axes.
VOLUTE_API Tensor repeat(const Tensor& x, const Ints& counts);
/// Repeats each element `count` times along an axis.
VOLUTE_API Tensor repeat_interleave(const Tensor& x, std::int64_t count, int axis);

/// What lies outside a tensor: zeros, a given value, its mirror image without the edge, its edge, or its other side.
enum class PaddingMode : std::uint8_t { zeros, constant, reflect, replicate, circular };

/// `amounts` holds a pair (before, after) for each axis, from the LAST axis back. Negative amounts crop.
VOLUTE_API Tensor pad(const Tensor& x, const std::vector<std::int64_t>& amounts,
                      PaddingMode mode = PaddingMode::constant, Scalar value = 0);

}  // namespace volute
