// What a case is, and what it works with.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace volute::check {

using std::int64_t;

/// SplitMix64, which unlike the standard distributions gives the same numbers with every library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// In [0, 1).
  double uniform();
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high);

 private:
  std::uint64_t state_;
};

/// A result, on the reference device.
struct Result {
  std::string name;
  Tensor values;
};

/// What the reference made of a case.
struct Recording {
  std::vector<Tensor> inputs;
  std::vector<Result> results;
};

/// One run of a case. The first, on the reference, draws the inputs; later ones get copies.
class Trial {
 public:
  /// Thrown to have the inputs drawn again.
  struct Redraw {};

  Trial(DType dtype, std::uint64_t seed);
  Trial(DType dtype, const Device& device, const Recording& recording);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] TensorOptions options() const { return {.dtype = dtype_, .device = device_}; }

  /// Inputs have the case's dtype, unless they name one. Integers are rounded down.
  Tensor uniform(const Shape& shape, double low, double high, std::optional<DType> dtype = {});
  /// Mean 0 and variance 1.
  Tensor noise(const Shape& shape, std::optional<DType> dtype = {});
  /// Noise [N, C, ...], with channels innermost in memory.
  Tensor image(const Shape& shape);
  /// Each element is one of the choices.
  Tensor among(const Shape& shape, std::initializer_list<double> choices);
  /// An i64 tensor of indices below `size`.
  Tensor indices(const Shape& shape, int64_t size);

  /// Returns x, on its way into a ReLU. Where it is next to zero, rounding would decide the gradient, so on the
  /// reference it redraws.
  [[nodiscard]] Tensor clear_of_zero(const Tensor& x) const;

  /// Names a result. Nothing is read until the case ends, so the runtime fuses as it would in a model.
  void expect(const std::string& name, const Tensor& result) { record_.results.push_back({name, result}); }
  /// The gradients of `y`, weighted by noise, for some named leaves.
  void expect_gradients(const Tensor& y, const std::vector<Result>& leaves);

  /// Waits for the results.
  Recording finish() &&;

 private:
  Tensor input(const Shape& shape, DType dtype, const std::function<double()>& draw);

  DType dtype_;
  Device device_;
  Random random_{0};
  const Recording* original_ = nullptr;
  std::size_t next_input_ = 0;
  Recording record_;
};

struct Case {
  std::string name;
  DType dtype;
  std::function<void(Trial&)> body;
  /// How many ops round the values, one after another. The error bound is that many times one op's.
  int depth = 1;
};

/// Collects cases.
class Table {
 public:
  using DTypes = std::vector<DType>;

  /// Adds a case for each dtype, whose name it appends.
  void add(const std::string& name, const DTypes& dtypes, const std::function<void(Trial&)>& body, int depth = 1);

  std::vector<Case> cases;
};

inline const Table::DTypes main_floats{DType::f32, DType::bf16};
inline const Table::DTypes floats{DType::f32, DType::bf16, DType::f16, DType::f64};
inline const Table::DTypes integers{DType::i64, DType::i32, DType::u8};

/// Sizes as one word of a name, such as "2x3".
std::string word(const Shape& shape);

/// Why a result is too far from the reference's, or nothing if it is close enough.
std::string mismatch(const Case& test, const Result& expected, const Result& actual);

/// The parts of the table. Each adds `count` random shapes.
void add_loop_cases(Table& table, Random& random, int count);
void add_matmul_cases(Table& table, Random& random, int count);
void add_conv_cases(Table& table, Random& random, int count);
void add_pool_cases(Table& table, Random& random, int count);
void add_model_cases(Table& table);

}  // namespace volute::check
