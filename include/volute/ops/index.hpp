// Indexing by i64 or i32 tensors. An index out of range is thrown at the next read from the device.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <optional>

namespace volute {

/// y[.., i, ..] = x[.., index[.., i, ..], ..]. The index has x's rank, and is no larger along the other axes.
VOLUTE_API Tensor gather(const Tensor& x, int axis, const Tensor& index);
/// x with source[.., i, ..] added to each [.., index[.., i, ..], ..].
VOLUTE_API Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source);
/// The slices along an axis that an index with one axis names.
VOLUTE_API Tensor index_select(const Tensor& x, int axis, const Tensor& index);
/// x with the slices of `source` added to those that an index with one axis names.
VOLUTE_API Tensor index_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source);
/// An i64 tensor with a new last axis that is 1 at the index and 0 elsewhere.
VOLUTE_API Tensor one_hot(const Tensor& index, std::int64_t classes);
/// The rows of `weight` [count, size] for an index of any shape. Row `padding_idx` gets no gradient.
VOLUTE_API Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<std::int64_t> padding_idx = {});

}  // namespace volute
