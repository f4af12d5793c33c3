// The three convolution passes on the three paths, pooling and resampling.
#include <fmt/format.h>
#include <volute/autograd.hpp>
#include <volute/ops.hpp>

#include <cmath>

#include "trial.hpp"

namespace volute::check {
namespace {

// Lists hold one number for all dimensions, or one for each.
struct ConvRow {
  Shape input;
  int64_t outputs;
  int64_t groups;
  Ints kernel;
  Ints stride = 1;
  Ints before = 0;
  Ints dilation = 1;
  Ints after = before;

  [[nodiscard]] ConvOptions options() const {
    return {.stride = stride, .padding = Padding::uneven({before, after}), .dilation = dilation, .groups = groups};
  }

  [[nodiscard]] Shape weight() const {
    Shape shape{outputs, input[1] / groups};
    for (int d = 0; d < input.size() - 2; ++d) shape.push_back(along(kernel, d));
    return shape;
  }

  [[nodiscard]] Shape output() const {
    Shape shape{input[0], outputs};
    for (int d = 0; d < input.size() - 2; ++d) {
      const int64_t reach = (along(kernel, d) - 1) * along(dilation, d) + 1;
      shape.push_back((input[d + 2] + along(before, d) + along(after, d) - reach) / along(stride, d) + 1);
    }
    return shape;
  }

  [[nodiscard]] std::string name() const {
    const char* path = groups == 1 ? "no-group" : groups == input[1] ? "depthwise" : "grouped";
    return fmt::format("{} {}d {} o{} g{} k{} s{} p{}{} d{}", path, input.size() - 2, word(input), outputs, groups,
                       word(kernel), word(stride), word(before), after == before ? "" : "+" + word(after),
                       word(dilation));
  }

  static int64_t along(const Ints& list, int d) { return list[list.size() == 1 ? 0 : d]; }
};

// Small relatives of real models' layers, with sizes that leave tails, then shapes that other runtimes got wrong.
std::vector<ConvRow> conv_rows() {
  return {
      // input, outputs, groups, kernel, stride, padding before, dilation, padding after
      {{2, 64, 9, 10}, 64, 1, 3, 1, 1},
      {{2, 32, 14, 14}, 128, 1, 1},
      {{2, 3, 32, 32}, 32, 1, 7, 2, 3},
      {{3, 32, 13, 12}, 48, 1, 3, 2, 1},
      {{3, 19, 11, 7}, 21, 1, 3, 1, 1},
      {{2, 3, 17, 19}, 24, 1, 3, 2, 1},
      {{2, 3, 16, 16}, 40, 1, 4, 4},
      {{4, 1, 14, 14}, 16, 1, 3, 1, 1},
      {{1, 200, 1, 1}, 24, 1, 1},
      {{2, 64, 8, 8}, 32, 1, 1, 2},
      {{2, 16, 100}, 32, 1, 3, 1, 8, 8},
      {{1, 16, 5, 6, 7}, 16, 1, 3, 1, 1},
      {{2, 17, 3, 9, 8}, 20, 1, {2, 5, 5}, 1, {1, 2, 3}},
      {{2, 5, 6, 7, 8}, 7, 1, {1, 2, 3}, {2, 1, 2}, {0, 1, 2}, {1, 2, 1}, {1, 0, 1}},
      {{5, 2, 11, 14}, 4, 1, 3, 1, 4},
      {{32, 4, 32, 32}, 8, 1, 1, 2},
      {{1, 264, 7, 7}, 136, 1, 3, 1, 1},
      {{7, 8, 90, 91}, 24, 1, 1},
      {{3, 200, 13, 13}, 328, 1, 1},
      {{2, 16, 13, 25}, 20, 1, 3, 1, 2, 3},
      {{2, 3, 2, 3, 16}, 5, 1, {3, 1, 1}, 1, {1, 0, 0}},
      {{2, 1, 1, 5, 17}, 2, 1, 3, 1, 1},
      {{1, 22, 1}, 26, 1, 4, 2, 2},
      {{2, 31, 14, 39}, 12, 1, {5, 2}, 1, {4, 1}, {2, 1}},
      {{3, 5, 2, 33}, 42, 1, 1, {2, 1}},
      {{1, 20, 7, 150}, 3, 1, 5, 1, 2},
      {{2, 3, 12, 70}, 18, 1, 4, 2, 1},

      {{2, 32, 28, 28}, 32, 32, 3, 1, 1},
      {{2, 96, 14, 14}, 96, 96, 3, 2, 1},
      {{3, 40, 7, 7}, 40, 40, 5, 1, 2},
      {{2, 48, 14, 14}, 48, 48, 7, 1, 3},
      {{2, 72, 15, 13}, 72, 72, 5, 2, 2},
      {{3, 19, 9, 35}, 19, 19, 3, 1, 1},
      {{1, 16, 20, 20}, 16, 16, 31, 1, 15},
      {{2, 32, 17, 17}, 32, 32, 3, 1, 6, 6},
      {{2, 16, 12, 12}, 32, 16, 3, 1, 1},
      {{2, 5, 10, 11}, 15, 5, {2, 4}, {3, 2}, {0, 1}, 1, {1, 2}},
      {{2, 64, 100}, 64, 64, 31, 1, 15},
      {{2, 20, 4, 9, 9}, 20, 20, 3, 1, 1},
      {{1, 24, 6, 6}, 24, 24, 3, 2, 1},

      {{2, 128, 14, 14}, 128, 32, 3, 1, 1},
      {{2, 64, 14, 14}, 64, 8, 3, 2, 1},
      {{2, 64, 7, 7}, 64, 4, 3, 1, 1},
      {{2, 72, 9, 11}, 72, 3, 3, 1, 1},
      {{2, 64, 7, 7}, 64, 2, 3, 1, 1},
      {{2, 240, 7, 7}, 60, 3, 1},
      {{1, 24, 13, 13}, 64, 2, 5, 1, 2},
      {{2, 85, 11, 10}, 100, 5, 3, 1, 1},
      {{1, 34, 9, 12}, 140, 2, 5, 1, 1},
      {{3, 15, 10, 9}, 21, 3, 3, {2, 3}, 2, 2},
      {{2, 32, 130}, 64, 4, 41, 4, 20},
      {{2, 16, 5, 6, 6}, 8, 4, 3, 2, 1},
      {{2, 2, 8, 8}, 32, 2, 3},
  };
}

ConvRow random_conv(Random& random, int path) {
  const int64_t dimensions = random.between(0, 1) == 0 ? 2 : random.between(1, 3);
  const int64_t groups = path == 0 ? 1 : random.between(2, path == 1 ? 70 : 6);
  const int64_t width = path == 1 ? 1 : random.between(2, path == 0 ? 40 : 10);
  const int64_t filters = path == 1 ? 1 + random.between(0, 4) / 3 : random.between(2, path == 0 ? 40 : 10);
  ConvRow row{{random.between(1, 3), groups * width}, groups * filters, groups, {}, {}, {}, {}, {}};
  for (int64_t d = 0; d < dimensions; ++d) {
    row.kernel.push_back(random.between(1, 9 - 2 * dimensions));
    row.stride.push_back(random.between(1, 3));
    row.dilation.push_back(1 + random.between(0, 4) / 3);
    row.before.push_back(random.between(0, row.kernel.back()));
    row.after.push_back(random.between(0, row.kernel.back()));
    // Some inputs are so short that only their padding makes the filter fit.
    const int64_t reach = (row.kernel.back() - 1) * row.dilation.back() + 1;
    const int64_t shortest = std::max<int64_t>(reach - row.before.back() - row.after.back(), 1);
    row.input.push_back(random.between(0, 4) == 0 ? shortest : reach + random.between(0, 60 / dimensions / dimensions));
  }
  return row;
}

void add_passes(Table& table, const std::string& label, const ConvRow& row, const Table::DTypes& dtypes, bool bias) {
  table.add("conv forward " + label + row.name(), dtypes, [=](Trial& t) {
    const Tensor x = t.image(row.input);
    const Tensor w = t.image(row.weight());
    t.expect("y", conv(x, w, bias ? t.noise(row.outputs) : Tensor(), row.options()));
  });
  table.add("conv data-grad " + label + row.name(), dtypes, [=](Trial& t) {
    const Tensor dy = t.image(row.output());
    t.expect("dx", conv_data_grad(dy, t.image(row.weight()), row.input, row.options()));
  });
  table.add("conv weight-grad " + label + row.name(), dtypes, [=](Trial& t) {
    const Tensor dy = t.image(row.output());
    t.expect("dw", conv_weight_grad(dy, t.image(row.input), row.weight(), row.options()));
  });
}

void expect_conv(Trial& t, const Tensor& input, const Shape& weight, const ConvOptions& options) {
  const Tensor x = input.requiring_grad();
  const Tensor w = t.noise(weight).requiring_grad();
  const Tensor b = t.noise(weight[0]).requiring_grad();
  t.expect_gradients(conv(x, w, b, options), {{"x", x}, {"w", w}, {"b", b}});
}

// What the core does around the three passes.
void add_conv_variants(Table& table) {
  const Table::DTypes f32{DType::f32};
  for (const auto& entry : {std::pair{"reflect", PaddingMode::reflect},
                            {"replicate", PaddingMode::replicate},
                            {"circular", PaddingMode::circular},
                            {"constant", PaddingMode::constant}}) {
    table.add(fmt::format("conv padding {}", entry.first), f32, [mode = entry.second](Trial& t) {
      expect_conv(t, t.image({2, 8, 7, 9}), {12, 2, 3, 3},
                  {.padding = 2, .groups = 4, .padding_mode = mode, .padding_value = 0.5});
    });
  }
  table.add("conv padding same", f32,
            [](Trial& t) { expect_conv(t, t.image({2, 8, 7, 9}), {8, 8, 2, 4}, {.padding = Padding::same()}); });
  table.add("conv sliced", main_floats, [](Trial& t) {
    expect_conv(t, t.noise({3, 11, 9, 18}).slice({{1}, {3}, {1}, {0, 18, 2}}), {8, 1, 3, 3}, {.groups = 8});
  });
  table.add("conv broadcast", f32,
            [](Trial& t) { expect_conv(t, t.noise({1, 1, 6, 7}).expand({2, 8, 6, 7}), {8, 8, 3, 3}, {}); });
  table.add("conv empty-batch", f32,
            [](Trial& t) { expect_conv(t, t.noise({0, 4, 6, 6}), {8, 2, 3, 3}, {.groups = 2}); });
  table.add("conv transposed", main_floats, [](Trial& t) {
    const Tensor x = t.noise({2, 8, 10}).requiring_grad();
    const Tensor w = t.noise({8, 6, 16}).requiring_grad();
    t.expect_gradients(conv_transpose(x, w, {.stride = 8, .output_padding = 1}), {{"x", x}, {"w", w}});
  });
  for (const int64_t groups : {1, 4, 16}) {
    table.add(fmt::format("conv remainders g{}", groups), f32, [=](Trial& t) {
      for (const int64_t size : {9, 10, 11}) {
        expect_conv(t, t.image({2, 16, size, 20 - size}), {16, 16 / groups, 3, 3}, {.stride = 3, .groups = groups});
      }
    });
    // A NaN may spread within its sample, but must neither vanish nor reach another.
    table.add(fmt::format("conv nan g{}", groups), main_floats, [=](Trial& t) {
      Tensor x = t.image({3, 16, 6, 6});
      x.set({{1, 2}, {5, 6}, {0, 1}, {0, 1}}, NAN);
      const Tensor y = conv(x, t.image({16, 16 / groups, 3, 3}), {.padding = 1, .groups = groups});
      t.expect("samples with a NaN", any(isnan(y), {1, 2, 3}));
    });
  }
}

struct PoolRow {
  Shape input;
  int64_t kernel;
  int64_t stride;
  int64_t padding = 0;
  bool ceil_mode = false;
  int64_t dilation = 1;
};

void add_pools(Table& table, const std::string& label, const PoolRow& row, const Table::DTypes& dtypes) {
  const std::string name = fmt::format("{}{}d {} k{} s{} p{} d{}{}", label, row.input.size() - 2, word(row.input),
                                       row.kernel, row.stride, row.padding, row.dilation, row.ceil_mode ? " ceil" : "");
  table.add("pool max " + name, dtypes, [=](Trial& t) {
    const Tensor x = t.image(row.input).requiring_grad();
    const MaxPoolOptions options{row.stride, row.padding, row.dilation, row.ceil_mode};
    t.expect_gradients(max_pool(x, row.kernel, options), {{"x", x}});
    t.expect("y with no gradient", max_pool(t.image(row.input), row.kernel, options));
  });
  if (row.dilation > 1) return;
  table.add("pool average " + name, dtypes, [=](Trial& t) {
    const Tensor x = t.image(row.input).requiring_grad();
    for (const bool padded : {true, false}) {
      t.expect_gradients(avg_pool(x, row.kernel, {row.stride, row.padding, row.ceil_mode, padded}), {{"x", x}});
    }
  });
}

}  // namespace

void add_conv_cases(Table& table, Random& random, int count) {
  int index = 0;
  for (const ConvRow& row : conv_rows()) {
    // f16 and f64 mostly share the others' code, so a few rows serve them.
    Table::DTypes dtypes = main_floats;
    if (index % 5 == 0) dtypes.push_back(DType::f16);
    if (index % 8 == 4) dtypes.push_back(DType::f64);
    add_passes(table, "", row, dtypes, ++index % 2 == 0);
  }
  add_conv_variants(table);
  for (int i = 0; i < count; ++i) {
    add_passes(table, "random ", random_conv(random, i % 3), {floats[i / 3 % 3]}, i % 2 == 0);
  }
}

void add_pool_cases(Table& table, Random& random, int count) {
  add_pools(table, "", {{2, 32, 14, 14}, 3, 2, 1}, floats);
  add_pools(table, "", {{3, 19, 9, 10}, 2, 2}, main_floats);
  for (const PoolRow& row : {PoolRow{{2, 8, 10, 8}, 3, 2, 1, true},
                             {{2, 5, 8}, 1, 3, 0, true},
                             {{2, 6, 12, 11}, 3, 1, 1, false, 2},
                             {{1, 4, 18, 19}, 17, 1},
                             {{3, 1, 50}, 4, 3, 1},
                             {{2, 7, 5, 6, 7}, 3, 2, 1}}) {
    add_pools(table, "", row, {DType::f32});
  }
  for (const auto& [input, size] : {std::pair<Shape, Ints>{{2, 80, 7, 9}, {16, 4}},
                                    {{3, 3, 41}, {7}},
                                    {{2, 1, 5, 8}, {9, 3}},
                                    {{2, 6, 3, 5, 4}, {5, 5, 9}}}) {
    table.add(fmt::format("resample {} to {}", word(input), word(size)), floats, [=](Trial& t) {
      const Tensor x = t.image(input).requiring_grad();
      t.expect_gradients(adaptive_avg_pool(x, size), {{"x", x}});
      for (const auto mode : {Interpolation::nearest, Interpolation::linear}) {
        t.expect_gradients(interpolate(x, {.size = size, .mode = mode}), {{"x", x}});
      }
    });
  }
  table.add("pool max special", main_floats, [](Trial& t) {
    for (const Tensor& input : {t.among({2, 16, 8, 8}, {-INFINITY, -INFINITY, -INFINITY, 1}),
                                t.among({2, 16, 8, 8}, {NAN, INFINITY, 0, 0, 0, 1, 1, 1, -1, -1})}) {
      const Tensor x = input.requiring_grad();
      t.expect_gradients(max_pool(x, 3, {.stride = 2, .padding = 1}), {{"x", x}});
    }
  });
  for (int i = 0; i < count; ++i) {
    const int64_t kernel = random.between(2, 4);
    PoolRow row{{random.between(1, 3), random.between(2, 40)},
                kernel,
                random.between(1, 3),
                random.between(0, kernel / 2),
                random.between(0, 1) == 1};
    for (int d = 0; d <= i % 3; ++d) row.input.push_back(random.between(4, 9));
    add_pools(table, "random ", row, {floats[i / 3 % 3]});
  }
}

}  // namespace volute::check
