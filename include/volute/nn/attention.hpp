#pragma once

#include <volute/nn/linear.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace volute::nn {

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< Of the attention weights, in training.
  bool bias = true;
  std::optional<std::int64_t> kdim = {};  ///< The features of a key: embed_dim by default.
  std::optional<std::int64_t> vdim = {};  ///< The features of a value: embed_dim by default.
  bool batch_first = false;               ///< Sequences are [N, L, E] rather than [L, N, E].
  DType dtype = DType::f32;
  Device device = {};
};

/// What one call may attend to, for L queries and S keys. In a bool mask, true bars a key; floats add to the scores.
struct AttendOptions {
  Tensor key_padding_mask = {};      ///< [N, S].
  bool need_weights = true;          ///< Fills in Attended::weights.
  Tensor attn_mask = {};             ///< [L, S], or [N * heads, L, S].
  bool average_attn_weights = true;  ///< Over the heads.
  bool is_causal = false;            ///< Query i sees the keys up to i. It needs no attn_mask.
};

/// What MultiheadAttention returns.
struct Attended {
  Tensor output;   ///< In the query's shape.
  Tensor weights;  ///< [N, L, S], or [N, heads, L, S] if they are not averaged. Undefined unless they were asked for.
};

/// Attention with several heads, over a batch of sequences or over one sequence [L, E].
class VOLUTE_API MultiheadAttention : public Module {
 public:
  Parameter in_proj_weight;  ///< Undefined if kdim or vdim differs from embed_dim. Then the next three stand in for it.
  Parameter q_proj_weight;
  Parameter k_proj_weight;
  Parameter v_proj_weight;
  Parameter in_proj_bias;
  Linear out_proj;

  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads, const MultiheadAttentionOptions& options = {});

  [[nodiscard]] Attended operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttendOptions& options = {}) const;

  void list_members(Members& members) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  Tensor project(const Tensor& x, int which) const;

  std::int64_t heads_;
  double dropout_;
  bool batch_first_;
};

}  // namespace volute::nn
