// Maps, reductions, the ops along one axis, and matrix products.
#include <fmt/format.h>
#include <volute/ops.hpp>

#include <cmath>
#include <mutex>

#include "trial.hpp"

namespace volute::check {
namespace {

using Unary = std::pair<const char*, Tensor (*)(const Tensor&)>;

void expect_each(Trial& t, const Tensor& x, std::initializer_list<Unary> functions) {
  for (const auto& [name, function] : functions) t.expect(name, function(x));
}

void expect_functions(Trial& t, const Tensor& any, const Tensor& positive) {
  expect_each(t, any,
              {{"abs", abs},
               {"floor", floor},
               {"round", round},
               {"exp", exp},
               {"expm1", expm1},
               {"sin", sin},
               {"cos", cos},
               {"tanh", tanh},
               {"erf", erf},
               {"sigmoid", sigmoid},
               {"relu", relu}});
  expect_each(t, positive, {{"sqrt", sqrt}, {"rsqrt", rsqrt}, {"log", log}, {"log1p", log1p}});
}

void expect_comparisons(Trial& t, const Tensor& a, const Tensor& b) {
  t.expect("maximum", maximum(a, b));
  t.expect("minimum", minimum(a, b));
  t.expect("eq", a == b);
  t.expect("ne", a != b);
  t.expect("lt", a < b);
  t.expect("le", a <= b);
  t.expect("where", where(a < b, a, b));
}

void expect_arithmetic(Trial& t, const Tensor& a, const Tensor& b) {
  t.expect("neg", -a);
  t.expect("add", a + b);
  t.expect("sub", a - b);
  t.expect("mul", a * b);
  t.expect("div", is_floating(a.dtype()) ? a / b : floor_divide(a, b));
  expect_comparisons(t, a, b);
}

void add_opcodes(Table& table) {
  table.add("map functions", floats,
            [](Trial& t) { expect_functions(t, t.uniform({1003}, -6, 6), t.uniform({1003}, 0.01, 50)); });
  table.add("map near-zero", {DType::f32, DType::f64}, [](Trial& t) {
    expect_each(t, t.uniform({257}, -1e-5, 1e-5),
                {{"expm1", expm1}, {"log1p", log1p}, {"tanh", tanh}, {"erf", erf}, {"sin", sin}});
  });
  table.add("map arithmetic", floats, [](Trial& t) {
    const Tensor a = t.uniform({1003}, -4, 4);
    const Tensor b = t.uniform({1003}, 0.5, 3);
    expect_arithmetic(t, a, b);
    t.expect("pow", pow(b, a));
    t.expect("atan2", atan2(a, t.noise({1003})));
    t.expect("fma", fma(a, b, 0.375));
  });
  table.add("map special", floats, [](Trial& t) {
    const auto draw = [&] { return t.among({1003}, {NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 0.5, 2.5, -1.5, -200}); };
    const Tensor a = draw();
    const Tensor b = draw();
    expect_functions(t, a, b);
    expect_arithmetic(t, a, b);
    t.expect("pow", pow(a, t.among({1003}, {NAN, 0, 1, -1, 0.5, -2})));
    t.expect("atan2", atan2(a, b));
    t.expect("bool", a.to(DType::boolean));
  });
  table.add("map arithmetic", integers, [](Trial& t) {
    const double limit = t.dtype() == DType::u8 ? 255 : 1e5;
    const Tensor a = t.uniform({1003}, t.dtype() == DType::u8 ? 0 : -limit, limit);
    expect_arithmetic(t, a, t.uniform({1003}, 1, limit));
    expect_arithmetic(t, t.uniform({1003}, 0, 4), t.uniform({1003}, 0, 4));
    t.expect("abs", abs(a));
  });
  table.add("map logic", {DType::boolean}, [](Trial& t) {
    const Tensor a = t.among({1003}, {0, 1});
    const Tensor b = t.among({1003}, {0, 1});
    expect_comparisons(t, a, b);
    t.expect("xor", a ^ ~b);
  });
  table.add("map cast", {DType::f32, DType::bf16, DType::f16, DType::f64, DType::i64, DType::i32, DType::u8},
            [](Trial& t) {
              const Tensor x = t.uniform({259}, 0, 250);
              for (const DType to : {DType::f32, DType::i64, DType::i32, DType::u8}) {
                t.expect(std::string(to_string(to)), x.to(to));
              }
              t.expect("from f32", t.uniform({259}, 0, 250, DType::f32).to(t.dtype()));
              t.expect("truncated", (-x).to(DType::i32));
              t.expect("from bool", (x > 100).to(t.dtype()));
            });
  // Comparisons are exact, so these catch a value that was kept unrounded or a multiply and add that were contracted.
  table.add("map rounding", floats, [](Trial& t) {
    const Tensor a = t.noise({1003});
    const Tensor b = t.noise({1003});
    t.expect("sum", (a + b) - b == a);
    t.expect("product", a * b - b * a == 0);
  });
  table.add("map random", {DType::f32, DType::f64}, [](Trial& t) {
    static std::mutex generator;
    const std::scoped_lock lock(generator);
    seed(7);
    t.expect("rand", rand({7, 143}, t.options()));
    t.expect("randn", randn({1003}, t.options()));
    t.expect("dropout", dropout(t.image({2, 5, 7, 3})));
  });
}

void add_layouts(Table& table) {
  table.add("map tails", main_floats, [](Trial& t) {
    for (const int64_t size : {1, 3, 16, 33, 4096, 100003}) t.expect(word(size), t.uniform(size, 1, 2) * 3 + 1);
  });
  table.add("map broadcast", main_floats, [](Trial& t) {
    for (const Shape& other : {Shape{}, {24, 1, 1}, {3, 24, 1, 1}, {3, 1, 5, 7}, {7}, {3, 24, 5, 7}}) {
      const Tensor x = t.image({3, 24, 5, 7});
      t.expect(to_string(other), x * t.noise(other));
    }
  });
  table.add("map strided", {DType::f32, DType::bf16, DType::i64, DType::u8}, [](Trial& t) {
    const Tensor x = t.uniform({5, 37, 70}, 0, 100);
    const Tensor y = t.uniform({5, 70, 37}, 0, 100);
    t.expect("transposed", x + y.transpose(1, 2));
    t.expect("offset", x.flatten().slice(0, 1) + y.flatten().slice(0, 0, -1));
    t.expect("stepped", x.slice(2, 1, 70, 3) + 1);
    t.expect("flipped", flip(x, {0, 2}) + x);
    const Tensor deep = t.uniform(Shape::filled(8, 3), 0, 100);
    t.expect("rank 8", deep + deep.permute({7, 5, 3, 1, 6, 4, 2, 0}));
  });
  table.add("map update", {DType::f32, DType::bf16, DType::i32}, [](Trial& t) {
    Tensor x = t.uniform({6, 19, 21}, 0, 100) + 1;
    x.set({{1, 4}, {2, 19, 3}}, t.uniform({21}, 0, 100));
    t.expect("set", x);
    t.expect("cat", cat({x, t.uniform({6, 5, 21}, 0, 100)}, 1));
    t.expect("pad", pad(x, {1, 2, 3, 0}));
    t.expect("arange", arange(3, 250, 2, t.options()));
    t.expect("triangle", tril(x, 1));
  });
}

void add_reductions(Table& table, const std::string& label, const Shape& shape, const Ints& axes,
                    const Table::DTypes& dtypes) {
  table.add(fmt::format("reduce {}{} over {}", label, word(shape), word(axes)), dtypes, [=](Trial& t) {
    const bool floating = is_floating(t.dtype());
    const Tensor x = t.uniform(shape, 0, floating ? 1 : 100);
    t.expect("sum", x.sum(axes));
    t.expect("max", x.max(axes));
    t.expect("min", x.min(axes));
    t.expect("argmax", x.argmax(axes[0]));
    if (!floating) return;
    t.expect("mean", x.mean(axes));
    t.expect("variance", var(x, axes, {.correction = 0}));
  });
}

void add_hard_reductions(Table& table) {
  table.add("reduce prod", {DType::f32, DType::bf16, DType::f64, DType::i64}, [](Trial& t) {
    const Tensor x = t.uniform({13, 21}, 1, 2.5);
    t.expect("rows", prod(x, 1));
    t.expect("columns", prod(x, 0));
  });
  table.add("reduce any", {DType::boolean}, [](Trial& t) {
    const Tensor x = t.among({301, 5}, {0, 0, 0, 0, 1});
    t.expect("any", any(x, 1));
    t.expect("all", all(~x, 1));
    t.expect("count", x.sum(0));
  });
  table.add("reduce special", main_floats, [](Trial& t) {
    const Tensor x = t.among({70, 6}, {NAN, INFINITY, -INFINITY, -INFINITY, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2});
    for (const Tensor& rows : {x, t.among({70, 3}, {-INFINITY, -INFINITY, -1})}) {
      t.expect("sum", rows.sum(1));
      t.expect("max", rows.max(1));
      t.expect("min", rows.min(1));
      t.expect("argmax", rows.argmax(1));
    }
    t.expect("argmax of columns", x.argmax(0));
  });
  table.add("reduce ones", {DType::bf16, DType::f16}, [](Trial& t) {
    t.expect("all", t.among({4096}, {1}).sum());
    t.expect("columns", t.among({1600, 8}, {1}).sum(0));
  });
  table.add(
      "reduce far-mean", {DType::f32},
      [](Trial& t) {
        // The bound is the mean's last bit, over the deviation. The mean of squares would lose every digit.
        const Tensor x = t.uniform({640, 24}, 2999, 3001);
        t.expect("columns", var(x, 0));
        t.expect("rows", var(x, 1));
      },
      16);
  table.add(
      "reduce strided", main_floats,
      [](Trial& t) {
        const Tensor x = t.uniform({9, 40, 33}, 0, 1);
        t.expect("stepped", x.slice(2, 1, 33, 2).sum({0, 2}));
        t.expect("flipped", flip(x, 1).argmax(1));
        t.expect("broadcast", x.slice(1, 0, 1).expand({9, 50, 33}).sum(1));
        t.expect("product", (x * t.uniform({40, 1}, 0, 1)).sum(2));
      },
      2);
  for (const int64_t channels : {2, 3, 4, 21}) {
    table.add(
        fmt::format("reduce crossed {}", channels), main_floats,
        [=](Trial& t) {
          const Shape shape{3, channels, 37, 41};
          const Tensor last = t.image(shape);
          const Tensor first = t.noise(shape);
          t.expect("all", square(last - first).mean());
          t.expect("samples", var(last + first, {1, 2, 3}));
          t.expect("channels", square(first - last).mean({0, 2, 3}));
          t.expect("softmax", softmax(last, 1));
          t.expect("argmax", last.argmax(1));
        },
        4);
  }
}

void add_lines(Table& table) {
  const Table::DTypes dtypes{DType::f32, DType::bf16, DType::f16, DType::f64, DType::i64, DType::i32};
  table.add("gather", {DType::f32, DType::bf16, DType::f64, DType::i64, DType::u8}, [](Trial& t) {
    const Tensor x = t.uniform({7, 33, 20}, 0, 100);
    t.expect("inner", gather(x, 2, t.indices({7, 33, 9}, 20)));
    t.expect("transposed", gather(x.transpose(0, 2), 1, t.indices({20, 50, 7}, 33)));
    t.expect("rows", index_select(x, 0, t.indices({11}, 7)));
    t.expect("flipped", index_select(flip(x, 2), 2, t.indices({11}, 20)));
  });
  table.add("scatter-add", dtypes, [](Trial& t) {
    const Tensor x = t.uniform({7, 33, 20}, 0, 10);
    const Tensor index = t.indices({7, 33, 9}, 20);
    t.expect("inner", scatter_add(x, 2, index, t.uniform({7, 33, 9}, 0, 10)));
    const Tensor rows = t.indices({300}, 7);
    t.expect("crowded rows", index_add(x[0].slice(0, 0, 7), 0, rows, t.uniform({300, 20}, 0, 10)));
    t.expect("wide rows", index_add(t.uniform({9, 4200}, 0, 10), 0, t.indices({12}, 9), t.uniform({12, 4200}, 0, 10)));
  });
  table.add("cumsum", dtypes, [](Trial& t) {
    const Tensor x = t.uniform({5, 2500}, 0, 4);
    t.expect("rows", cumsum(x, 1));
    t.expect("columns", cumsum(flip(x, 0), 0));
  });
  table.add("argsort", dtypes, [](Trial& t) {
    const Tensor x = t.uniform({3, 2500}, -300, 300);
    t.expect("rows", argsort(x));
    t.expect("columns, descending", argsort(x, 0, true));
    t.expect("top", topk(x.slice(1, 0, 1000), 5).indices);
  });
  table.add("argsort special", main_floats, [](Trial& t) {
    const Tensor x = t.among({4, 37}, {NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1});
    t.expect("ascending", argsort(x));
    t.expect("descending", argsort(x, 1, true));
  });
}

// Each operand is stored both ways round.
void add_products(Table& table, const std::string& label, const Shape& sizes, const Table::DTypes& dtypes) {
  table.add("matmul " + label + word(sizes), dtypes, [=](Trial& t) {
    const auto operand = [&](int64_t rows, int64_t columns, bool transposed) {
      return transposed ? t.noise({sizes[0], columns, rows}).transpose(1, 2) : t.noise({sizes[0], rows, columns});
    };
    for (const int layout : {0, 1, 2, 3}) {
      const Tensor a = operand(sizes[1], sizes[2], layout / 2 != 0);
      t.expect(fmt::format("layout {}", layout), matmul(a, operand(sizes[2], sizes[3], layout % 2 != 0)));
    }
  });
}

}  // namespace

void add_loop_cases(Table& table, Random& random, int count) {
  add_opcodes(table);
  add_layouts(table);
  add_reductions(table, "", {37, 1001}, 1, floats);
  add_reductions(table, "", {1001, 40}, 0, floats);
  add_reductions(table, "", {37, 53}, 1, integers);
  add_reductions(table, "", {2000, 10}, 1, {DType::f32});
  add_reductions(table, "", {5, 19, 33}, {0, 2}, main_floats);
  add_reductions(table, "", {3, 49, 72}, 1, main_floats);
  add_reductions(table, "", {300007}, 0, {DType::f32});
  add_reductions(table, "", {30011, 3}, 0, {DType::f32});
  add_hard_reductions(table);
  add_lines(table);
  for (int i = 0; i < count; ++i) {
    const Shape shape{random.between(2, 9), random.between(2, 40), random.between(2, 9), random.between(2, 40)};
    const int64_t first = random.between(0, 3);
    const int64_t second = random.between(0, 3);
    add_reductions(table, "random ", shape, first == second ? Ints{first} : Ints{first, second}, {floats[i % 3]});
  }
}

void add_matmul_cases(Table& table, Random& random, int count) {
  // Batch, rows, depth and columns.
  add_products(table, "", {1, 64, 96, 128}, floats);
  add_products(table, "", {3, 33, 17, 29}, floats);
  add_products(table, "", {1, 1, 1000, 70}, main_floats);
  add_products(table, "", {2, 70, 1, 9}, {DType::f32});
  add_products(table, "", {2, 70, 300, 1}, {DType::f32});
  table.add("matmul strided", main_floats, [](Trial& t) {
    const Tensor a = t.noise({4, 21, 40});
    t.expect("offset", matmul(a.slice(2, 3, 35), t.noise({4, 33, 19}).slice(1, 1)));
    t.expect("shared left", matmul(t.noise({9, 21}), a));
    const Tensor weight = t.noise({10, 40});
    t.expect("bias", linear(a, weight, t.noise({10})));
  });
  for (int i = 0; i < count; ++i) {
    const Shape sizes{random.between(1, 4), random.between(2, 70), random.between(1, 200), random.between(2, 70)};
    add_products(table, "random ", sizes, {floats[i % 3]});
  }
}

}  // namespace volute::check
