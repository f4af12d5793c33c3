#include "trial.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <volute/autograd.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace volute::check {
namespace {

Device reference() { return Device("reference"); }

// The relative L2 error that one op may have.
double error_bound(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return 1e-2;
    case DType::f16:
      return 2e-3;
    case DType::f32:
      return 2e-5;
    case DType::f64:
      return 1e-12;
    default:
      return 0;
  }
}

Shape coordinates(int64_t place, Shape shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) place /= std::exchange(shape[axis], place % shape[axis]);
  return shape;
}

// The bound in L2 would let one wrong element in thousands pass, so a single op's elements have one of their own.
constexpr double element_slack = 16;

}  // namespace

double Random::uniform() {
  std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return static_cast<double>((z ^ z >> 31) >> 11) * 0x1p-53;
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(uniform() * static_cast<double>(high - low + 1));
}

Trial::Trial(DType dtype, std::uint64_t seed) : dtype_(dtype), device_(reference()), random_(seed) {}

Trial::Trial(DType dtype, const Device& device, const Recording& recording)
    : dtype_(dtype), device_(device), original_(&recording) {}

Tensor Trial::input(const Shape& shape, DType dtype, const std::function<double()>& draw) {
  if (original_ != nullptr) return original_->inputs.at(next_input_++).to(device_);
  std::vector<double> values(shape.numel());
  for (double& value : values) value = is_floating(dtype) ? draw() : std::floor(draw());
  return record_.inputs.emplace_back(tensor(values, shape, {.dtype = dtype, .device = device_}));
}

Tensor Trial::uniform(const Shape& shape, double low, double high, std::optional<DType> dtype) {
  return input(shape, dtype.value_or(dtype_), [&] { return low + (high - low) * random_.uniform(); });
}

Tensor Trial::noise(const Shape& shape, std::optional<DType> dtype) {
  return uniform(shape, -std::numbers::sqrt3, std::numbers::sqrt3, dtype);
}

Tensor Trial::image(const Shape& shape) {
  Shape stored = shape;
  stored.erase(1);
  stored.push_back(shape[1]);
  Ints axes{0, shape.size() - 1};
  for (int axis = 1; axis < shape.size() - 1; ++axis) axes.push_back(axis);
  return noise(stored).permute(axes);
}

Tensor Trial::among(const Shape& shape, std::initializer_list<double> choices) {
  return input(shape, dtype_, [&] { return choices.begin()[random_.between(0, std::ssize(choices) - 1)]; });
}

Tensor Trial::indices(const Shape& shape, int64_t size) {
  return uniform(shape, 0, static_cast<double>(size), DType::i64);
}

Tensor Trial::clear_of_zero(const Tensor& x) const {
  // In 16 bits such values cannot be avoided, and the wider bound covers the few that change sides.
  if (original_ == nullptr && size_of(x.dtype()) > 2 && abs(x.detach()).min().item<double>() < 1e-5) throw Redraw{};
  return x;
}

void Trial::expect_gradients(const Tensor& y, const std::vector<Result>& leaves) {
  std::vector<Tensor> inputs(leaves.size());
  std::ranges::transform(leaves, inputs.begin(), &Result::values);
  const Tensor weights = y.rank() > 3 && y.dtype() == dtype_ ? image(y.shape()) : noise(y.shape(), y.dtype());
  const std::vector<Tensor> gradients = grad(y, inputs, {.grad_output = weights});
  expect("y", y.detach());
  for (std::size_t i = 0; i < leaves.size(); ++i) expect("d" + leaves[i].name, gradients[i]);
}

Recording Trial::finish() && {
  for (Result& result : record_.results) result.values = result.values.detach().to(reference());
  return std::move(record_);
}

void Table::add(const std::string& name, const DTypes& dtypes, const std::function<void(Trial&)>& body, int depth) {
  for (const DType dtype : dtypes) cases.push_back({fmt::format("{} {}", name, to_string(dtype)), dtype, body, depth});
}

std::string word(const Shape& shape) { return fmt::to_string(fmt::join(shape, "x")); }

std::string mismatch(const Case& test, const Result& expected, const Result& actual) {
  const DType dtype = expected.values.dtype();
  const std::vector<double> right = expected.values.to_vector<double>();
  const std::vector<double> given = actual.values.to_vector<double>();
  // A result in f32 may come from products in 16 bits.
  const double bound = is_floating(dtype) ? std::max(error_bound(dtype), error_bound(test.dtype)) * test.depth : 0;

  std::vector<double> errors(right.size());
  double squares = 0;
  double error_squares = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    if (std::isfinite(right[i])) squares += right[i] * right[i];
    if (given[i] == right[i] || (std::isnan(given[i]) && std::isnan(right[i]))) continue;
    errors[i] = std::isfinite(given[i] - right[i]) ? std::abs(given[i] - right[i]) : INFINITY;
    error_squares += errors[i] * errors[i];
  }
  const double typical = std::sqrt(squares / static_cast<double>(right.size()));
  int64_t strays = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    if (errors[i] > 0 && !(errors[i] < element_slack * bound * (typical + std::abs(right[i])))) ++strays;
  }
  if (error_squares <= bound * bound * squares && (strays == 0 || test.depth > 1)) return {};

  const int64_t worst = std::ranges::max_element(errors) - errors.begin();
  return fmt::format("{} {}: relative error {:.2g} (bound {:.2g}), {} of {} far off; at {} it is {:.9g}, not {:.9g}",
                     expected.name, to_string(expected.values.shape()), std::sqrt(error_squares / squares), bound,
                     strays, right.size(), to_string(coordinates(worst, expected.values.shape())), given[worst],
                     right[worst]);
}

}  // namespace volute::check
