// Matrix products, and attention. They follow Autocast.
#pragma once

#include <volute/tensor.hpp>

#include <optional>

namespace volute {

/// The product of the last two axes of floating tensors; the others broadcast. A vector is a row on the left and a
/// column on the right.
VOLUTE_API Tensor matmul(const Tensor& a, const Tensor& b);
/// x [..., in] times the transpose of weight [out, in], plus bias [out] if it is defined.
VOLUTE_API Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

struct AttentionOptions {
  Tensor attn_mask = {};  ///< Broadcasts to [..., L, S]. Bool says what may be attended to; floats add to the scores.
  double dropout_p = 0;
  bool is_causal = false;            ///< Query i sees the keys up to i.
  std::optional<double> scale = {};  ///< 1 / sqrt(E) by default.
};

/// softmax(scale * query key^T) value, for query [..., L, E], key [..., S, E] and value [..., S, V]. A query that may
/// attend to nothing gives zeros.
VOLUTE_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                               const AttentionOptions& options = {});
/// The weights [..., L, S] that it gives the values, dropout included.
VOLUTE_API Tensor attention_weights(const Tensor& query, const Tensor& key, const AttentionOptions& options = {});

}  // namespace volute
