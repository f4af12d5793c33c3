#include <catch2/catch_test_macros.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>

#include "table.hpp"

namespace parity {
namespace {

// A layer that is made by the same words on both sides.
#define SAME(inputs, ...) LAYER(inputs, "nn." #__VA_ARGS__, nn::__VA_ARGS__)

constexpr const char* line = "3 * r(3, 4, 10)";
constexpr const char* image = "r(3, 4, 7, 6)";
constexpr const char* volume = "r(2, 4, 4, 5, 6)";

TEST_CASE("layers without weights", "[layers]") {
  check({
      SAME(line, ReLU()),
      SAME(line, ReLU6()),
      SAME(line, Hardtanh(-2, 0.5)),
      SAME(line, LeakyReLU(0.2)),
      SAME(line, ELU(0.5)),
      SAME(line, SELU()),
      SAME(line, GELU()),
      SAME(line, SiLU()),
      SAME(line, Mish()),
      SAME(line, Softplus(2)),
      SAME(image, Sigmoid()),
      SAME(line, LogSigmoid()),
      SAME(image, Tanh()),
      SAME(line, Hardswish()),
      SAME(line, GLU(1)),
      SAME(image, Softmax(1)),
      SAME(image, LogSoftmax(1)),
      SAME(line, Identity()),
      SAME(image, Flatten()),
      SAME(image, PixelShuffle(2)),
      SAME(line, PixelUnshuffle(2)),
      SAME(line, MaxPool1d(3)),
      SAME(line, MaxPool2d(2)),
      SAME(volume, MaxPool3d(2)),
      SAME(line, AvgPool1d(3)),
      SAME(image, AvgPool2d(2)),
      SAME(image, AvgPool3d(2)),
      SAME(line, AdaptiveAvgPool1d(3)),
      SAME(image, AdaptiveAvgPool2d(1)),
      SAME(image, AdaptiveMaxPool2d(4)),
      SAME(volume, AdaptiveMaxPool3d(1)),
      SAME(line, Dropout(1)),
      SAME(image, Dropout2d(0)),
      MODULE(line, "nn.ReLU6()", nn::Hardsigmoid(), "m(a + 3) / 6", m(a)),
      LAYER(line, "nn.Unflatten(-1, (2, -1))", nn::Unflatten(-1, {2, -1})),
      LAYER(image, "nn.ReflectionPad2d((1, 2, 0, 1))", nn::Pad({1, 2, 0, 1}, PaddingMode::reflect)),
      LAYER(image, "nn.Upsample(scale_factor=2, mode='bilinear')", nn::Upsample({{}, {2}, Interpolation::linear})),
  });
}

TEST_CASE("layers with weights", "[layers]") {
  check({
      SAME(line, Linear(10, 7)),
      SAME("r(10)", Linear(10, 7)),
      SAME(line, PReLU(4)),
      SAME(line, Conv1d(4, 5, 3)),
      SAME(line, Conv2d(3, 5, 3)),
      SAME(line, ConvTranspose1d(4, 5, 3)),
      LAYER("i(0, 6, 4, 5)", "nn.Embedding(6, 3, 2)", nn::Embedding(6, 3, {2})),
      LAYER(line, "nn.Conv1d(4, 6, 4, 1, 'same', 3, 2, padding_mode='circular')",
            nn::Conv1d(4, 6, 4, {1, Padding::same(), 3, 2, true, PaddingMode::circular})),
      LAYER(image, "nn.Conv2d(4, 8, 3, 2, 2, 1, 4, False, 'reflect')",
            nn::Conv2d(4, 8, 3, {2, 2, 1, 4, false, PaddingMode::reflect})),
      LAYER(volume, "nn.Conv3d(4, 3, (1, 3, 2), 1, 1, padding_mode='replicate')",
            nn::Conv3d(4, 3, {1, 3, 2}, {.padding = 1, .padding_mode = PaddingMode::replicate})),
      LAYER(image, "nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)", nn::ConvTranspose2d(4, 6, 3, {2, 1, 1, 2})),
      LAYER(volume, "nn.ConvTranspose3d(4, 2, 2, 2)", nn::ConvTranspose3d(4, 2, 2, {2})),
      LAYER(line, "nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 5, 3))", nn::weight_norm(nn::Conv1d(4, 5, 3)))
          .wide(),
      LAYER(line, "nn.utils.parametrizations.weight_norm(nn.Linear(10, 5), dim=1)",
            nn::weight_norm(nn::Linear(10, 5), 1))
          .wide(),
      LAYER(image, "nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 5, 3))",
            nn::spectral_norm(nn::Conv2d(4, 5, 3)))
          .wide(),
      LAYER(line, "nn.utils.parametrizations.spectral_norm(nn.ConvTranspose1d(4, 5, 3), n_power_iterations=2)",
            nn::spectral_norm(nn::ConvTranspose1d(4, 5, 3), {2}))
          .wide(),
      LAYER(image, "nn.Sequential(nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2))",
            nn::Sequential(nn::Conv2d(4, 6, 3, {.bias = false}), nn::BatchNorm2d(6), nn::ReLU(), nn::MaxPool2d(2)))
          .wide(),
  });
}

TEST_CASE("normalisation layers", "[layers]") {
  check({
      SAME("r(9, 4)", BatchNorm1d(4)),
      SAME(line, BatchNorm1d(4)),
      SAME(image, BatchNorm2d(4)),
      SAME(volume, BatchNorm3d(4)),
      SAME(line, InstanceNorm1d(4)),
      SAME(image, InstanceNorm3d(3)),
      SAME(line, LayerNorm(10)),
      SAME(image, GroupNorm(2, 4)),
      SAME("r(5, 8)", GroupNorm(1, 8)),
      MODULE(image, "nn.BatchNorm2d(4, 0.1, None, False)", (nn::BatchNorm2d(4, {0.1, {}, false})), "m(a), m(a * 2)",
             {m(a), m(a * 2)}),
      LAYER(image, "nn.BatchNorm2d(4, track_running_stats=False)", nn::BatchNorm2d(4, {.track_running_stats = false})),
      LAYER(image, "nn.InstanceNorm2d(4, 1e-3, 0.3, True, True)", nn::InstanceNorm2d(4, {1e-3, 0.3, true, true})),
      LAYER(image, "nn.LayerNorm((7, 6), bias=False)", nn::LayerNorm({7, 6}, {.bias = false})),
  });
}

Results all(const nn::Attended& result) { return {result.output, result.weights}; }
Results all(const nn::GRU::Result& result) { return {result.output, result.state}; }
Results all(const nn::LSTM::Result& result) { return {result.output, result.state.h, result.state.c}; }

TEST_CASE("attention and recurrent layers", "[layers]") {
  check({
      MODULE("r(5, 2, 8)", "nn.MultiheadAttention(8, 2)", nn::MultiheadAttention(8, 2), "m(a, a, a)", all(m(a, a, a)))
          .wide(),
      MODULE("r(2, 5, 8), r(2, 6, 3), r(2, 6, 4), mask(2, 6).triu(1)",
             "nn.MultiheadAttention(8, 4, 0, False, kdim=3, vdim=4, batch_first=True)",
             (nn::MultiheadAttention(8, 4, {0, false, 3, 4, true})), "m(a, b, c, d, average_attn_weights=False)",
             all(m(a, b, c, {.key_padding_mask = d, .average_attn_weights = false})))
          .wide(),
      MODULE("r(5, 3, 8), r(6, 5, 5)", "nn.MultiheadAttention(8, 2)", nn::MultiheadAttention(8, 2),
             "m(a, a, a, attn_mask=b)", all(m(a, a, a, {.attn_mask = b})))
          .wide(),
      MODULE("r(5, 8)", "nn.MultiheadAttention(8, 2)", nn::MultiheadAttention(8, 2),
             "m(a, a, a, attn_mask=torch.ones(5, 5).triu(1).bool())", all(m(a, a, a, {.is_causal = true})))
          .wide(),
      MODULE("r(5, 3)", "nn.LSTM(3, 4)", nn::LSTM(3, 4), "(lambda y, state: (y, *state))(*m(a))", all(m(a))).wide(),
      MODULE("r(2, 5, 3), r(4, 2, 4), r(4, 2, 4)", "nn.LSTM(3, 4, 2, True, True, 0, True)",
             (nn::LSTM(3, 4, {2, true, true, 0, true})), "(lambda y, state: (y, *state))(*m(a, (b, c)))",
             all(m(a, {b, c})))
          .wide(),
      MODULE("r(12, 2, 3)", "nn.GRU(3, 8)", nn::GRU(3, 8), "m(a)", all(m(a))).wide(),
      MODULE("r(5, 2, 3)", "nn.GRU(3, 4, 2, False, dropout=1)", (nn::GRU(3, 4, {2, false, false, 1})), "m(a)",
             all(m(a)))
          .wide(),
      MODULE("r(5, 2, 3), r(2, 2, 4)", "nn.GRU(3, 4, bidirectional=True)", nn::GRU(3, 4, {.bidirectional = true}),
             "m(a, b)", all(m(a, b)))
          .wide(),
  });
}

}  // namespace
}  // namespace parity
