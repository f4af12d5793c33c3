#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <volute/autograd.hpp>
#include <volute/ops.hpp>

#include "table.hpp"

namespace parity {
namespace {

// Functions that have one name on both sides.
#define UNARY(inputs, name) OP(inputs, "torch." #name "(a)", name(a))
#define ACTIVATION(name) OP("3 * r(7, 19)", "F." #name "(a)", name(a))
#define BINARY(inputs, name) OP(inputs, "torch." #name "(a, b)", name(a, b))
#define INFIX(inputs, ...) OP(inputs, #__VA_ARGS__, __VA_ARGS__)

constexpr const char* plain = "r(7, 19)";
constexpr const char* positive = "u(0.1, 4, 7, 19)";
constexpr const char* pair = "r(3, 1, 19), r(5, 19)";
constexpr const char* ties = "i(-2, 3, 5, 19).double(), i(-2, 3, 19).double()";
constexpr const char* integers = "i(-20, 20, 5, 19), i(1, 6, 19) * (2 * i(0, 2, 19) - 1)";
constexpr const char* special = "t(-inf, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, inf, nan).float()";
constexpr const char* block = "r(4, 5, 6)";

TensorOptions here() { return {.device = device()}; }
Results both(const Sorted& sorted) { return {sorted.values, sorted.indices}; }

TEST_CASE("functions of one element", "[ops]") {
  check({
      UNARY(plain, abs),
      UNARY(plain, sign),
      UNARY(plain, square),
      UNARY(plain, floor),
      UNARY(plain, ceil),
      UNARY(plain, round),
      UNARY(plain, trunc),
      UNARY(positive, reciprocal),
      UNARY(positive, sqrt),
      UNARY(positive, rsqrt),
      UNARY(plain, exp),
      UNARY(plain, expm1),
      UNARY(positive, log),
      UNARY(positive, log1p),
      UNARY(positive, log2),
      UNARY(positive, log10),
      UNARY(plain, sin),
      UNARY(plain, cos),
      UNARY(plain, tan),
      UNARY("u(-0.9, 0.9, 99)", asin),
      UNARY("u(-0.9, 0.9, 99)", acos),
      UNARY(plain, atan),
      UNARY(plain, sinh),
      UNARY(plain, cosh),
      UNARY(plain, tanh),
      UNARY(plain, erf),
      UNARY(plain, sigmoid),
      INFIX(plain, -a),
      OP(special, "a.isnan(), a.isinf(), a.isfinite()", {isnan(a), isinf(a), isfinite(a)}),
      OP(special, "a.round(), a.ceil(), a.trunc(), a.sign(), a.relu()",
         {round(a), ceil(a), trunc(a), sign(a), relu(a)}),
      OP(special, "a.exp(), a.log(), a.sqrt(), a.tanh(), a.sigmoid(), a.erf(), a.asin(), a.atan(), a.sinh()",
         {exp(a), log(a), sqrt(a), tanh(a), sigmoid(a), erf(a), asin(a), atan(a), sinh(a)}),
      OP(integers, "a.abs(), a.sign(), a.floor(), a.sin(), a.log2(), -a",
         {abs(a), sign(a), floor(a), sin(a), log2(a), -a}),
  });
}

TEST_CASE("activations", "[ops]") {
  check({
      ACTIVATION(relu),
      ACTIVATION(relu6),
      ACTIVATION(hardtanh),
      ACTIVATION(leaky_relu),
      ACTIVATION(elu),
      ACTIVATION(selu),
      ACTIVATION(gelu),
      ACTIVATION(silu),
      ACTIVATION(mish),
      ACTIVATION(softplus),
      ACTIVATION(hardswish),
      OP("3 * r(99)", "F.relu6(a + 3) / 6", hardsigmoid(a)),
      OP(plain, "F.logsigmoid(a)", log_sigmoid(a)),
      OP(plain, "F.gelu(a, approximate='tanh')", gelu(a, GeluApproximation::tanh)),
      OP(plain, "F.leaky_relu(a, -0.5), F.leaky_relu(a, 0)", {leaky_relu(a, -0.5), leaky_relu(a, 0)}),
      OP(plain, "F.softplus(a, 2, 1)", softplus(a, 2, 1)),
      OP("r(4, 6, 5)", "F.glu(a, 1)", glu(a, 1)),
      OP("r(4, 6, 5), r(6)", "F.prelu(a, b)", prelu(a, b)),
      OP("t(-200, -90, -30, 1, 30, 90, 200)",
         "F.silu(a), F.mish(a), F.softplus(a), F.logsigmoid(a), F.elu(a), F.gelu(a)",
         {silu(a), mish(a), softplus(a), log_sigmoid(a), elu(a), gelu(a)}),
      OP("t(-3, -1, 0, 1, 3, 6)", "F.relu(a), F.relu6(a), F.hardtanh(a), F.hardswish(a), F.leaky_relu(a), a.abs()",
         {relu(a), relu6(a), hardtanh(a), hardswish(a), leaky_relu(a), abs(a)}),
  });
}

TEST_CASE("arithmetic, comparisons and logic", "[ops]") {
  check({
      INFIX(pair, a + b),
      INFIX(pair, a - b),
      INFIX(pair, a * b),
      INFIX("r(3, 1, 19), u(0.5, 2, 5, 19)", a / b),
      INFIX(positive, 2 / a),
      INFIX(plain, 1.5 - a),
      INFIX(plain, a / 3),
      INFIX("r(3, 4), r()", a * b),
      INFIX("u(1, 2, 9), u(1, 2, 9)", a / (a + b)).wide(),
      INFIX("r(0, 3), r(3)", a * b),
      BINARY(pair, atan2),
      BINARY(pair, maximum),
      BINARY(ties, maximum),
      BINARY(ties, minimum),
      BINARY("u(0.5, 2, 4, 19), r(19)", pow),
      BINARY("t(0, 0, 2), t(0, 2, 0)", pow).first_order(),
      BINARY(integers, floor_divide),
      BINARY(integers, remainder),
      BINARY("5 * r(4, 19), u(1, 2, 19) * r(19).sign()", remainder),
      OP("5 * r(99)", "a.detach() // -1.5", floor_divide(a, -1.5)),
      OP(positive, "a ** 2, a ** 3, a ** 0.5, a ** -1.5, a ** 1, a ** 0, 2 ** a",
         {pow(a, 2), pow(a, 3), pow(a, 0.5), pow(a, -1.5), pow(a, 1), pow(a, 0), pow(2, a)})
          .wide(),
      OP(plain, "a ** 5", pow(a, 5)),
      OP(integers, "a ** 5, a / b, a * 0.5, a + 2", {pow(a, 5), a / b, a * 0.5, a + 2}),
      OP("r(4, 9), r(9), r(4, 1)", "a * b + c", fma(a, b, c)),
      OP("r(4, 9), r(4, 9), u(0, 1, 9)", "a.lerp(b, c)", lerp(a, b, c)),
      OP(ties, "a.clamp(-1, 1), a.clamp(min=0), a.clamp(max=0)", {clamp(a, -1, 1), clamp(a, 0), clamp(a, {}, 0)}),
      OP("r(9, 9), u(-1, 0, 9), u(0, 1, 9, 1)", "a.clamp(b, c)", clamp(a, b, c)),
      OP(special, "a.clamp(-1, 1), a.maximum(a.flip(0))", {clamp(a, -1, 1), maximum(a, flip(a, 0))}),
      OP("mask(4, 9), r(9), r(4, 1)", "torch.where(a, b, c), torch.where(a, 2, b)", {where(a, b, c), where(a, 2, b)}),
      OP("r(4, 9), mask(9)", "a.masked_fill(b, -inf)", masked_fill(a, b, -INFINITY)),
      OP(block, "a.tril(), a.triu(2), a.tril(-1)", {tril(a), triu(a, 2), tril(a, -1)}),
      OP(ties, "a == b, a != b, a < b, a <= b, a > b, a >= b", {a == b, a != b, a<b, a <= b, a> b, a >= b}),
      OP(ties, "a.logical_and(b), a.logical_or(b), a.logical_xor(b), a.logical_not()",
         {logical_and(a, b), logical_or(a, b), logical_xor(a, b), logical_not(a)}),
      OP("mask(4, 9), mask(9)", "a & b, a | b, a ^ b, ~a, a + b, a * b", {a & b, a | b, a ^ b, ~a, a + b, a * b}),
      OP("i(0, 255, 9).byte(), i(0, 9, 9).int(), r(9).half(), i(0, 9)",
         "a + b, a + a, a * 0.5, b * c, b + d, c * 2, a / 255, c.float(), (c * 9).long(), a > 99.5",
         {a + b, a + a, a * 0.5, b * c, b + d, c * 2, a / 255, c.to(DType::f32), (c * 9).to(DType::i64), a > 99.5}),
  });
}

TEST_CASE("reductions", "[ops]") {
  check({
      OP(block, "a.sum()", a.sum()),
      OP(block, "a.sum((0, -1), True)", a.sum({0, -1}, true)),
      OP(block, "a.mean(1)", a.mean(1)),
      OP("r(3, 0)", "a.sum(1), a.mean(1), a.prod(1), a.logsumexp(1), a.any(1), a.all(1)",
         {a.sum(1), a.mean(1), prod(a, 1), logsumexp(a, 1), any(a, 1), all(a, 1)}),
      OP(ties, "a.amax(1), a.amin(0, True), a.max()", {a.max(1), a.min(0, true), a.max()}),
      OP(ties, "a.argmax(1), a.argmax(), a.argmin(0, True)", {a.argmax(1), a.argmax(), argmin(a, 0, true)}),
      OP(special, "a.max(), a.min(), a.argmax(), a.argmin()", {a.max(), a.min(), a.argmax(), argmin(a)}),
      OP(integers, "a.sum(1), (a > 0).sum(), a.prod(0), a.cumsum(1), a.argmin(1)",
         {a.sum(1), (a > 0).sum(), prod(a, 0), cumsum(a, 1), argmin(a, 1)}),
      OP(block, "a.prod(1)", prod(a, 1)),
      OP("t([0, 2, 3], [0, 0, 5], [1, 2, 4])", "a.prod(1)", prod(a, 1)),
      OP("mask(9, 2)", "a.any(1), a.all(1), a.all()", {any(a, 1), all(a, 1), all(a)}),
      OP(block, "a.var((0, 2))", var(a, {0, 2})),
      OP(block, "a.std(1, correction=0, keepdim=True)", stddev(a, 1, {.correction = 0, .keepdim = true})),
      OP(block, "a.norm(2, 1)", norm(a, 2, 1)),
      OP(block, "a.norm(1), a.norm(3, 0), a.norm(inf, 2, True)",
         {norm(a, 1), norm(a, 3, 0), norm(a, INFINITY, 2, true)}),
      OP("t([0, 0], [3, 4])", "a.norm(2, 1)", norm(a, 2, 1)).first_order(),
      OP("9 * r(4, 5, 6)", "a.logsumexp((0, 2))", logsumexp(a, {0, 2})),
      OP(block, "a.softmax(1)", softmax(a, 1)),
      OP("r(3, 300) + 200", "a.softmax(-1)", softmax(a, -1)),
      OP(block, "a.log_softmax(-1)", log_softmax(a, -1)),
      OP(block, "a.cumsum(1)", cumsum(a, 1)),
      OP(ties, "a.sort(stable=True)", both(sort(a))),
      OP(ties, "a.sort(dim=0, descending=True, stable=True)", both(sort(a, 0, true))),
      OP(special, "a.argsort(), a.argsort(descending=True)", {argsort(a), argsort(a, 0, true)}),
      OP("torch.randperm(120).double().view(4, 30)", "a.topk(5)", both(topk(a, 5))),
      OP("torch.randperm(120).double().view(4, 30)", "a.topk(2, 0, False)", both(topk(a, 2, 0, false))),
  });
}

Tensor written(Tensor x, const Region& region, const Operand& values) { return x.set(region, values); }

TEST_CASE("creation, views, joins and indexing", "[ops]") {
  check({
      OP("", "torch.arange(5), torch.arange(9, -2, -3), torch.arange(0.5, 2, 0.2)",
         {arange(5, here()), arange(9, -2, -3, here()), arange(0.5, 2, 0.2, here())}),
      OP("",
         "torch.linspace(-1, 2, 8), torch.eye(3), torch.full((2,), 7), torch.hann_window(9), torch.hann_window(8, "
         "False)",
         {linspace(-1, 2, 8, here()), eye(3, here()), full(2, 7, here()), hann_window(9, true, here()),
          hann_window(8, false, here())}),
      OP(block, "a.reshape(-1, 8), a.flatten(1), a.unsqueeze(-1), a[:1].squeeze(0)",
         {a.reshape({-1, 8}), a.flatten(1), a.unsqueeze(-1), a.slice(0, 0, 1).squeeze(0)}),
      OP(block, "a.permute(2, 0, 1).reshape(12, 10), a.transpose(0, -1)",
         {a.permute({2, 0, 1}).reshape({12, 10}), a.transpose(0, -1)}),
      OP("r(4, 1)", "a.expand(3, -1, 5)", a.expand({3, -1, 5})),
      OP(block, "a[1:, -4:99:2], a[:, :, 3:1], a[-1], a[:, 2]",
         {a.slice({{1}, {-4, 99, 2}}), a.slice(2, 3, 1), a[-1], a.select(1, 2)}),
      OP("r(4, 5, 6), r(6)", "a.slice_scatter(b.expand(4, 2, 6), 1, 1, 5, 2)", written(a, {{}, {1, 5, 2}}, b)),
      OP(block, "torch.cat([a[:1], a[:-1]])", written(a, {{1}}, a.slice(0, 0, -1))),
      OP("r(2, 3, 4), r(2, 0, 4), r(2, 5, 4)", "torch.cat([a, b, c, a], 1)", cat({a, b, c, a}, 1)),
      OP("r(2, 3), r(2, 3)", "torch.stack([a, b], -1)", stack({a, b}, -1)),
      OP(block, "a.split(2, 1)", split(a, 2, 1)),
      OP(block, "a.split([1, 0, 5], -1)[2]", split(a, {1, 0, 5}, -1)[2]),
      OP(block, "a.chunk(4, 2)", chunk(a, 4, 2)),
      OP(block, "a.unbind(1)", unbind(a, 1)),
      OP(block, "a.flip(0, 2), a.roll(-7, 1)", {flip(a, {0, 2}), roll(a, -7, 1)}),
      OP("r(3, 4)", "a.repeat(2, 1, 3), a.repeat_interleave(3, 0)", {repeat(a, {2, 1, 3}), repeat_interleave(a, 3, 0)}),
      OP(block, "F.pad(a, (1, 2, -1, 3), value=1.5)", pad(a, {1, 2, -1, 3}, PaddingMode::constant, 1.5)),
      OP(block, "F.pad(a, (5, 2, -1, 3), 'reflect')", pad(a, {5, 2, -1, 3}, PaddingMode::reflect)),
      OP(block, "F.pad(a, (7, -2, 0, 3), 'replicate')", pad(a, {7, -2, 0, 3}, PaddingMode::replicate)),
      OP(block, "F.pad(a, (6, 2), 'circular')", pad(a, {6, 2}, PaddingMode::circular)),
      OP("r(3, 20, 9, 40)", "F.pad(a, (1, 1, 2, 0), 'reflect')", pad(a, {1, 1, 2, 0}, PaddingMode::reflect)),
      OP("r(2, 3, 4, 5, 6)", "F.pad(a, (1, 2, 0, 0, 3, 1), 'circular')",
         pad(a, {1, 2, 0, 0, 3, 1}, PaddingMode::circular)),
      OP("r(4, 5, 6), i(0, 5, 3, 9, 6)", "a.gather(1, b)", gather(a, 1, b)),
      OP("r(70, 60), i(0, 70, 60, 80)", "a.T.gather(1, b)", gather(a.transpose(0, 1), 1, b)),
      OP("r(4, 5), i(0, 5, 3, 9), r(3, 9)", "a.scatter_add(1, b, c)", scatter_add(a, 1, b, c)),
      OP("r(4, 5, 6), i(0, 6, 9).int()", "a.index_select(2, b)", index_select(a, 2, b)),
      OP("r(4, 5), i(0, 4, 9), r(9, 5)", "a.index_add(0, b, c)", index_add(a, 0, b, c)),
      OP("i(0, 5, 3, 4)", "F.one_hot(a, 6)", one_hot(a, 6)),
      OP("i(0, 5, 3, 9), r(5, 4)", "F.embedding(a, b, -2)", embedding(a, b, -2)),
      OP("r(2, 8, 3, 4)", "F.pixel_shuffle(a, 2)", pixel_shuffle(a, 2)),
      OP("r(2, 6, 9)", "F.pixel_unshuffle(a, 3)", pixel_unshuffle(a, 3)),
  });
}

constexpr const char* sequences = "r(2, 3, 5, 8), r(2, 3, 7, 8), r(2, 3, 7, 4)";

TEST_CASE("products and attention", "[ops]") {
  check({
      BINARY("r(9, 17), r(17, 5)", matmul),
      BINARY("r(2, 1, 4, 7), r(3, 7, 5)", matmul),
      BINARY("r(7), r(7)", matmul),
      BINARY("r(7), r(3, 7, 5)", matmul),
      BINARY("r(3, 4, 7), r(7)", matmul),
      BINARY("r(4, 7), r(3, 7, 1)", matmul),
      BINARY("r(4, 0), r(0, 5)", matmul),
      OP("r(3, 4, 7), r(5, 7), r(5)", "F.linear(a, b, c)", linear(a, b, c)),
      OP(sequences, "F.scaled_dot_product_attention(a, b, c)", scaled_dot_product_attention(a, b, c)),
      OP(sequences, "F.scaled_dot_product_attention(a, b, c, is_causal=True, scale=0.2)",
         scaled_dot_product_attention(a, b, c, {.is_causal = true, .scale = 0.2})),
      OP("r(2, 9, 8), r(2, 3, 8), r(2, 3, 4), mask(9, 3).tril(-1)", "F.scaled_dot_product_attention(a, b, c, d)",
         scaled_dot_product_attention(a, b, c, {.attn_mask = d})),
      OP("r(2, 5, 8), r(2, 7, 8), r(2, 7, 4), r(5, 7)", "F.scaled_dot_product_attention(a, b, c, d)",
         scaled_dot_product_attention(a, b, c, {.attn_mask = d})),
  });
}

Tensor penalty(const Tensor& x, const Tensor& first, const Tensor& second) {
  const Tensor hidden = leaky_relu(conv(x, first, {.stride = 2, .padding = 1, .groups = 2}), 0.2);
  const Tensor score = conv(tanh(hidden), second).sum();
  return square(norm(grad(score, {x}, {.create_graph = true})[0].flatten(1), 2, 1) - 1).mean();
}

TEST_CASE("convolutions", "[ops]") {
  constexpr const char* grouped = "r(2, 6, 9, 8), r(4, 3, 3, 2), r(4)";
  check({
      OP("r(2, 3, 20), r(5, 3, 4), r(5)", "F.conv1d(a, b, c, 3, 2, 2)", conv(a, b, c, {3, 2, 2})),
      OP(grouped, "F.conv2d(a, b, c, (2, 3), (1, 0), (1, 2), 2)", conv(a, b, c, {{2, 3}, {1, 0}, {1, 2}, 2})),
      OP("r(2, 5, 8, 7), r(10, 1, 3, 3)", "F.conv2d(a, b, None, 2, 1, 1, 5)", conv(a, b, {2, 1, 1, 5})),
      OP("r(2, 4, 5, 6, 7), r(6, 2, 2, 3, 3), r(6)", "F.conv3d(a, b, c, (1, 2, 2), 1, 1, 2)",
         conv(a, b, c, {{1, 2, 2}, 1, 1, 2})),
      OP("r(1, 3, 4, 5, 6), r(3, 1, 3, 3, 3)", "F.conv3d(a, b, None, 1, 1, 1, 3)", conv(a, b, {1, 1, 1, 3})),
      OP("r(5, 2, 11, 14), r(3, 2, 3, 3)", "F.conv2d(a, b, padding=4)", conv(a, b, {.padding = 4})),
      OP("r(1, 1, 1, 1), r(3, 1, 1, 1), r(3)", "F.conv2d(a, b, c)", conv(a, b, c)),
      OP("r(1, 4, 1, 5), r(1, 4, 3, 6)", "F.conv2d(a.expand(2, 4, 6, 5), b.expand(3, 4, 3, 6)[..., ::2])",
         conv(a.expand({2, 4, 6, 5}), b.expand({3, 4, 3, 6}).slice(3, 0, 6, 2))),
      OP("r(0, 6, 9, 8), r(4, 3, 3, 2), r(4)", "F.conv2d(a, b, c, groups=2)", conv(a, b, c, {.groups = 2})),
      OP(grouped, "F.conv2d(a, b, c, padding='same', groups=2)",
         conv(a, b, c, {.padding = Padding::same(), .groups = 2})),
      OP(grouped, "F.conv2d(F.pad(a, (0, 3, 2, 1), value=0.5), b, c, groups=2)",
         conv(a, b, c, {1, Padding::uneven({{2, 0}, {1, 3}}), 1, 2, PaddingMode::constant, 0.5})),
      OP("r(2, 4, 3, 3), r(4, 3, 3, 3)", "torch.nn.grad.conv2d_input((2, 6, 8, 7), b, a, 2, groups=2)",
         conv_data_grad(a, b, {2, 6, 8, 7}, {.stride = 2, .groups = 2})),
      OP("r(2, 4, 3, 3), r(2, 6, 8, 7)", "torch.nn.grad.conv2d_weight(b, (4, 3, 3, 3), a, 2, groups=2)",
         conv_weight_grad(a, b, {4, 3, 3, 3}, {.stride = 2, .groups = 2})),
      OP("r(2, 3, 10), r(3, 2, 16), r(2)", "F.conv_transpose1d(a, b, c, 8, 0, 1)", conv_transpose(a, b, c, {8, 0, 1})),
      OP("r(2, 4, 5, 4), r(4, 3, 3, 2)", "F.conv_transpose2d(a, b, None, (2, 1), 1, (1, 2), 2, (1, 3))",
         conv_transpose(a, b, {{2, 1}, 1, {1, 2}, 2, {1, 3}})),
      OP("r(1, 3, 3, 4, 2), r(3, 2, 2, 3, 4), r(6)", "F.conv_transpose3d(a, b, c, 2, 1, 1, 3)",
         conv_transpose(a, b, c, {2, 1, 1, 3})),
      OP("r(3, 4, 8, 8), r(6, 2, 3, 3), r(1, 6, 3, 3)",
         "(torch.autograd.grad(F.conv2d(F.leaky_relu(F.conv2d(a, b, None, 2, 1, 1, 2), 0.2).tanh(), c).sum(), a, "
         "create_graph=True)[0].flatten(1).norm(2, 1) - 1).square().mean()",
         penalty(a, b, c))
          .wide(),
  });
}

TEST_CASE("pooling, resampling and spectra", "[ops]") {
  constexpr const char* line = "r(2, 3, 11)";
  constexpr const char* image = "r(2, 3, 9, 7)";
  constexpr const char* volume = "r(2, 2, 5, 6, 7)";
  constexpr const char* warp = "r(2, 3, 5, 6), u(-1.6, 1.6, 2, 4, 7, 2)";
  constexpr auto linear = Interpolation::linear;
  check({
      OP("r(2, 3, 8)", "F.max_pool1d(a, 1, 3, ceil_mode=True)", max_pool(a, 1, {.stride = 3, .ceil_mode = true})),
      OP("r(2, 3, 6)", "F.max_pool1d(a, 1, 3, ceil_mode=True)", max_pool(a, 1, {.stride = 3, .ceil_mode = true})),
      OP(image, "F.max_pool2d(a, 3, 2, 1, (2, 1), True)", max_pool(a, 3, {2, 1, {2, 1}, true})),
      OP(volume, "F.max_pool3d(a, (2, 3, 2))", max_pool(a, {2, 3, 2})),
      OP("t(1, nan, 2, -inf, -inf, -inf, 4, 4, 4).view(1, 1, 1, 9)", "F.max_pool2d(a, (1, 3))", max_pool(a, {1, 3})),
      OP(line, "F.avg_pool1d(a, 4, 3, 2, True)", avg_pool(a, 4, {3, 2, true})),
      OP(image, "F.avg_pool2d(a, (4, 3), 2, 1, True, False)", avg_pool(a, {4, 3}, {2, 1, true, false})),
      OP(volume, "F.avg_pool3d(a, 3, 2, 1)", avg_pool(a, 3, {2, 1})),
      OP(line, "F.adaptive_avg_pool1d(a, 15)", adaptive_avg_pool(a, 15)),
      OP(image, "F.adaptive_avg_pool2d(a, (3, 4)), F.adaptive_avg_pool2d(a, 1)",
         {adaptive_avg_pool(a, {3, 4}), adaptive_avg_pool(a, 1)}),
      OP(volume, "F.adaptive_avg_pool3d(a, 3)", adaptive_avg_pool(a, 3)),
      OP(line, "F.adaptive_max_pool1d(a, 4)", adaptive_max_pool(a, 4)),
      OP(volume, "F.adaptive_max_pool3d(a, (2, 3, 4))", adaptive_max_pool(a, {2, 3, 4})),
      OP(line, "F.interpolate(a, scale_factor=3), F.interpolate(a, scale_factor=3, mode='linear')",
         {interpolate(a, {{}, {3}}), interpolate(a, {{}, {3}, linear})}),
      OP(line, "F.interpolate(a, scale_factor=1.7)", interpolate(a, {.scale_factor = {1.7}})),
      OP(image, "F.interpolate(a, scale_factor=2), F.interpolate(a, (4, 10))",
         {interpolate(a, {.scale_factor = {2}}), interpolate(a, {.size = {4, 10}})}),
      OP(line, "F.interpolate(a, scale_factor=0.6, mode='linear')", interpolate(a, {{}, {0.6}, linear})),
      OP(line, "F.interpolate(a, scale_factor=1.05, mode='linear')", interpolate(a, {{}, {1.05}, linear})),
      OP(image, "F.interpolate(a, (13, 5), mode='bilinear', align_corners=True)",
         interpolate(a, {{13, 5}, {}, linear, true})),
      OP(image, "F.interpolate(a, scale_factor=(4, 1), mode='bilinear'), F.interpolate(a, scale_factor=(1, 3))",
         {interpolate(a, {{}, {4, 1}, linear}), interpolate(a, {{}, {1, 3}})}),
      OP(volume, "F.interpolate(a, scale_factor=2, mode='trilinear')", interpolate(a, {{}, {2}, linear})),
      OP(warp, "F.grid_sample(a, b)", grid_sample(a, b)),
      OP(warp, "F.grid_sample(a, b, 'bilinear', 'border', True)",
         grid_sample(a, b, {linear, GridPadding::border, true})),
      OP(warp, "F.grid_sample(a, b, 'bilinear', 'reflection')", grid_sample(a, b, {linear, GridPadding::reflection})),
      OP(warp, "F.grid_sample(a, b, 'nearest', 'reflection', True)",
         grid_sample(a, b, {Interpolation::nearest, GridPadding::reflection, true})),
      OP("r(2, 2, 3, 4, 5), u(-1.2, 1.2, 2, 3, 2, 4, 3)", "F.grid_sample(a, b)", grid_sample(a, b)),
      OP("r(2, 100), r(12)", "torch.view_as_real(a.stft(16, 5, 12, b, return_complex=True))", stft(a, 16, {5, 12, b})),
      OP("r(2, 3, 52)", "torch.view_as_real((2 * a).flatten(0, 1).stft(13, 3, center=False, return_complex=True))",
         stft(2 * a, 13, {.hop_length = 3, .center = false}).flatten(0, 1)),
      OP("r(64)", "torch.view_as_real((a * a).stft(32, 8, center=False, return_complex=True))",
         stft(a * a, 32, {.center = false})),
      OP("r(70)", "torch.view_as_real(a.stft(15, center=False, normalized=True, onesided=False, return_complex=True))",
         stft(a, 15, {.center = false, .normalized = true, .onesided = false})),
  });
}

TEST_CASE("normalisation and losses", "[ops]") {
  constexpr const char* labelled = "2 * r(20, 5), i(0, 5, 20), u(0.5, 2, 5).half()";
  constexpr const char* binary = "3 * r(6, 5), u(0, 1, 6, 5), u(0.5, 2, 6, 1).half(), u(1, 2, 5).half()";
  constexpr const char* near = "r(6, 9), r(6, 9)";
  check({
      OP("r(4, 3, 5), r(3)", "F.batch_norm(a, None, None, None, b, True)", batch_norm(a, {}, {}, {}, b, {true}))
          .first_order(),
      OP("r(4, 3, 5), r(3)", "F.instance_norm(a, weight=b)", instance_norm(a, {}, {}, b)),
      OP("r(4, 3, 5), r(3, 5)", "F.layer_norm(a, (3, 5), None, b)", layer_norm(a, {3, 5}, {}, b)).first_order(),
      OP("r(4, 6, 5), r(6), r(6)", "F.group_norm(a, 6, b, c)", group_norm(a, 6, b, c)),
      OP(block, "F.normalize(a), F.normalize(a, 1, -1)", {normalize(a), normalize(a, 1, -1)}),
      OP(labelled, "F.cross_entropy(a, b)", cross_entropy(a, b)),
      OP(labelled, "F.cross_entropy(a, b, c.double(), ignore_index=2, label_smoothing=0.2)",
         cross_entropy(a, b, {c, 2, Reduction::mean, 0.2})),
      OP("r(2, 4, 5, 3), i(0, 5, 2, 5, 3)", "F.cross_entropy(a, b, ignore_index=4, reduction='none')",
         cross_entropy(a, b, {.ignore_index = 4, .reduction = Reduction::none})),
      OP("r(6, 5), r(6, 5).softmax(1), u(0.5, 2, 5).half()", "F.cross_entropy(a, b, c.double(), label_smoothing=0.1)",
         cross_entropy(a, b, {.weight = c, .label_smoothing = 0.1})),
      OP("r(5), i(0, 5)", "F.cross_entropy(a, b)", cross_entropy(a, b)),
      OP("t([1, -inf, 2], [0, 1, -inf]), i(0, 1, 2)", "F.cross_entropy(a, b)", cross_entropy(a, b)),
      OP("r(3, 4), i(1, 2, 3)", "F.cross_entropy(a, b, ignore_index=1)", cross_entropy(a, b, {.ignore_index = 1})),
      OP(labelled, "F.nll_loss(a, b, c.double(), reduction='sum')", nll_loss(a, b, {c, -100, Reduction::sum})),
      OP(binary, "F.binary_cross_entropy_with_logits(a, b)", binary_cross_entropy_with_logits(a, b)),
      OP(binary, "F.binary_cross_entropy_with_logits(a, b, c.double(), reduction='none', pos_weight=d.double())",
         binary_cross_entropy_with_logits(a, b, {c, Reduction::none, d})),
      OP(near, "F.mse_loss(a, b)", mse_loss(a, b)),
      OP(near, "F.l1_loss(a, b, reduction='sum')", l1_loss(a, b, Reduction::sum)),
      OP(near, "F.huber_loss(a, b, 'none', 0.7)", huber_loss(a, b, Reduction::none, 0.7)),
      OP(near, "F.smooth_l1_loss(a, b, beta=0.5)", smooth_l1_loss(a, b, Reduction::mean, 0.5)),
  });
}

TEST_CASE("Autocast", "[ops]") {
  check_autocast({
      OP("r(2, 4, 7, 7), r(6, 2, 3, 3), r(6)", "F.conv2d(a, b, c, groups=2).relu()",
         relu(conv(a, b, c, {.groups = 2}))),
      OP("r(2, 4, 7), r(4, 3, 3)", "F.conv_transpose1d(a, b, None, 2)", conv_transpose(a, b, {.stride = 2})),
      OP("r(4, 3, 9), r(5, 3, 3), r(5), r(5)", "F.batch_norm(F.conv1d(a, b), None, None, c, d, True)",
         batch_norm(conv(a, b), {}, {}, c, d, {true})),
      OP("r(9, 8), r(8, 5), r(9, 5)", "a @ b + c", matmul(a, b) + c),
      OP("r(9, 8), r(5, 8), i(0, 5, 9)", "F.cross_entropy(F.linear(a, b), c)", cross_entropy(linear(a, b), c)),
      OP("r(9, 8), r(5, 8), r(9, 5)", "F.mse_loss(F.linear(a, b), c)", mse_loss(linear(a, b), c)),
      OP(sequences, "F.scaled_dot_product_attention(a, b, c)", scaled_dot_product_attention(a, b, c)),
  });
}

}  // namespace
}  // namespace parity
