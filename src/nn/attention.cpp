#include <volute/nn/attention.hpp>
#include <volute/nn/init.hpp>
#include <volute/ops.hpp>

#include <limits>

#include "nn/common.hpp"
#include "runtime/record.hpp"

namespace volute::nn {
namespace {

// A mask, as what it adds to the scores.
Tensor as_scores(const char* name, const Tensor& mask, const Shape& shape) {
  require(mask.shape() == shape && (mask.dtype() == DType::boolean || is_floating(mask.dtype())),
          "MultiheadAttention: expected a bool or floating {} of shape {}, not {} of shape {}", name, shape,
          mask.dtype(), mask.shape());
  return mask.dtype() == DType::boolean ? where(mask, -std::numeric_limits<double>::infinity(), 0.0) : mask;
}

}  // namespace

MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(embed_dim, embed_dim, {options.bias, options.dtype, options.device}),
      heads_(num_heads),
      dropout_(options.dropout),
      batch_first_(options.batch_first) {
  require(num_heads > 0 && embed_dim % num_heads == 0, "MultiheadAttention: {} features do not make {} heads",
          embed_dim, num_heads);
  const auto projection = [&](std::int64_t rows, std::int64_t columns) {
    Parameter weight(zeros({rows, columns}, {options.dtype, options.device}));
    init::xavier_uniform(weight);
    return weight;
  };
  if (options.kdim.value_or(embed_dim) == embed_dim && options.vdim.value_or(embed_dim) == embed_dim) {
    in_proj_weight = projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = projection(embed_dim, embed_dim);
    k_proj_weight = projection(embed_dim, options.kdim.value_or(embed_dim));
    v_proj_weight = projection(embed_dim, options.vdim.value_or(embed_dim));
  }
  if (!options.bias) return;
  in_proj_bias = Parameter(zeros(3 * embed_dim, {options.dtype, options.device}));
  init::constant(out_proj.bias, 0);
}

// The queries, keys or values, as [N, heads, length, features].
Tensor MultiheadAttention::project(const Tensor& x, int which) const {
  const std::int64_t size = out_proj.in_features();
  const auto part = [&](const Tensor& all) {
    return all.defined() ? all.slice(0, which * size, (which + 1) * size) : all;
  };
  const Tensor weight = in_proj_weight.defined()
                            ? part(in_proj_weight)
                            : std::array{q_proj_weight, k_proj_weight, v_proj_weight}[which].value();
  Tensor y = linear(x, weight, part(in_proj_bias));
  y = x.rank() == 2 ? y.unsqueeze(0) : batch_first_ ? y : y.transpose(0, 1);
  return y.reshape({y.size(0), y.size(1), heads_, size / heads_}).transpose(1, 2);
}

Attended MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const AttendOptions& options) const {
  require((query.rank() == 2 || query.rank() == 3) && key.rank() == query.rank() && value.rank() == query.rank(),
          "MultiheadAttention: expected 2 or 3 axes in each of the shapes {}, {} and {}", query.shape(), key.shape(),
          value.shape());
  const runtime::ModuleCall call;
  const Tensor queries = project(query, 0);
  const Tensor keys = project(key, 1);
  const Tensor values = project(value, 2);
  require(keys.size(0) == queries.size(0) && values.shape() == keys.shape(),
          "MultiheadAttention: the batches or lengths of the query {}, key {} and value {} do not fit", query.shape(),
          key.shape(), value.shape());
  const auto [batch, length, sources] = std::tuple(queries.size(0), queries.size(2), keys.size(2));
  Tensor mask;
  if (const Tensor& given = options.attn_mask; given.defined()) {
    mask =
        given.rank() == 3
            ? as_scores("attn_mask", given, {batch * heads_, length, sources}).reshape({batch, heads_, length, sources})
            : as_scores("attn_mask", given, {length, sources});
  }
  if (const Tensor& given = options.key_padding_mask; given.defined()) {
    const Shape shape = query.rank() == 2 ? Shape{sources} : Shape{batch, sources};
    const Tensor padding = as_scores("key_padding_mask", given, shape).reshape({batch, 1, 1, sources});
    mask = mask.defined() ? mask + padding : padding;
  }
  const Tensor weights = attention_weights(queries, keys, {mask, training() ? dropout_ : 0, options.is_causal});
  const Tensor mixed = matmul(weights, values).transpose(1, 2).flatten(2);
  Attended result{out_proj(query.rank() == 2 ? mixed.squeeze(0) : batch_first_ ? mixed : mixed.transpose(0, 1)), {}};
  if (options.need_weights) result.weights = options.average_attn_weights ? weights.mean(1) : weights;
  if (options.need_weights && query.rank() == 2) result.weights = result.weights.squeeze(0);
  call.finish();
  return result;
}

void MultiheadAttention::list_members(Members& members) const {
  members.add_each("in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj",
                   in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, out_proj);
  Module::list_members(members);
}

std::string MultiheadAttention::settings() const { return text("{}, {} heads", out_proj.in_features(), heads_); }

}  // namespace volute::nn
