// Layers whose weight is one matrix.
#pragma once

#include <volute/nn/weighted.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace volute::nn {

struct LinearOptions {
  bool bias = true;
  DType dtype = DType::f32;
  Device device = {};
};

/// [..., in_features] to [..., out_features].
class VOLUTE_API Linear : public Weighted {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});

  [[nodiscard]] std::int64_t in_features() const { return in_features_; }
  [[nodiscard]] std::int64_t out_features() const { return out_features_; }

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  std::int64_t in_features_;
  std::int64_t out_features_;
};

struct EmbeddingOptions {
  std::optional<std::int64_t> padding_idx = {};  ///< This row starts as zeros, and gets no gradient.
  DType dtype = DType::f32;
  Device device = {};
};

/// Looks up a row of its weight for each index.
class VOLUTE_API Embedding : public Weighted {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingOptions& options = {});

  Tensor forward(const Tensor& index) const override;
  [[nodiscard]] std::string settings() const override;

 private:
  Shape shape_;
  std::optional<std::int64_t> padding_idx_;
};

}  // namespace volute::nn
