// MPSGraph's ops that work on each element.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "graph.hpp"

namespace stand_in {
namespace {

// An op's meaning for f32 and for integers. It is refused for a type that has none.
struct Meaning {
  double (*real)(double, double) = nullptr;
  Int (*integer)(Int, Int) = nullptr;
  bool gives_bool = false;
};

Int wrapped(UInt value) { return static_cast<Int>(value); }

Int quotient(Int a, Int b) {
  expect(b != 0, "an integer divided by zero is undefined");
  return b == -1 ? wrapped(-static_cast<UInt>(a)) : a / b;
}

template <class Test>
Meaning comparison() {
  return {[](double a, double b) -> double { return Test()(a, b); }, [](Int a, Int b) -> Int { return Test()(a, b); },
          true};
}

template <class Op>
Meaning arithmetic() {
  return {[](double a, double b) { return Op()(a, b); },
          [](Int a, Int b) { return wrapped(Op()(static_cast<UInt>(a), static_cast<UInt>(b))); }};
}

// By the start of the selector.
const std::map<std::string, Meaning>& unary_ops() {
  static const std::map<std::string, Meaning> ops{
      {"negative", {[](double x, double) { return -x; }, [](Int x, Int) { return quotient(x, -1); }}},
      {"absolute",
       {[](double x, double) { return std::abs(x); }, [](Int x, Int) { return x < 0 ? quotient(x, -1) : x; }}},
      {"floor", {[](double x, double) { return std::floor(x); }}},
      {"rint", {[](double x, double) { return std::nearbyint(x); }}},
      {"squareRoot", {[](double x, double) { return std::sqrt(x); }}},
      {"reciprocalSquareRoot", {[](double x, double) { return 1 / std::sqrt(x); }}},
      {"exponent", {[](double x, double) { return std::exp(x); }}},
      {"logarithm", {[](double x, double) { return std::log(x); }}},
      {"sin", {[](double x, double) { return std::sin(x); }}},
      {"cos", {[](double x, double) { return std::cos(x); }}},
      {"tanh", {[](double x, double) { return std::tanh(x); }}},
      {"atanh", {[](double x, double) { return std::atanh(x); }}},
      {"erf", {[](double x, double) { return std::erf(x); }}},
      {"sigmoid", {[](double x, double) { return 1 / (1 + std::exp(-x)); }}},
      {"isNaN", {[](double x, double) -> double { return std::isnan(x); }, nullptr, true}}};
  return ops;
}

const std::map<std::string, Meaning>& binary_ops() {
  static const std::map<std::string, Meaning> ops{
      {"addition", arithmetic<std::plus<>>()},
      {"subtraction", arithmetic<std::minus<>>()},
      {"multiplication", arithmetic<std::multiplies<>>()},
      {"division", {[](double a, double b) { return a / b; }, quotient}},
      {"power", {[](double a, double b) { return std::pow(a, b); }}},
      {"atan2", {[](double a, double b) { return std::atan2(a, b); }}},
      {"maximum", {[](double a, double b) { return std::fmax(a, b); }, [](Int a, Int b) { return std::max(a, b); }}},
      {"minimum", {[](double a, double b) { return std::fmin(a, b); }, [](Int a, Int b) { return std::min(a, b); }}},
      {"maximumWithNaNPropagation", {[](double a, double b) { return std::isnan(a) || a > b ? a : b; }}},
      {"minimumWithNaNPropagation", {[](double a, double b) { return std::isnan(a) || a < b ? a : b; }}},
      {"equal", comparison<std::equal_to<>>()},
      {"notEqual", comparison<std::not_equal_to<>>()},
      {"lessThan", comparison<std::less<>>()},
      {"lessThanOrEqualTo", comparison<std::less_equal<>>()},
      {"logicalOR", {nullptr, [](Int a, Int b) -> Int { return a != 0 || b != 0; }, true}},
      {"bitwiseAND", {nullptr, [](Int a, Int b) { return a & b; }}},
      {"bitwiseXOR", {nullptr, [](Int a, Int b) { return a ^ b; }}},
      {"bitwiseRightShift", {nullptr, [](Int a, Int b) { return a >> b; }}}};
  return ops;
}

Id apply(Graph& graph, const Meaning& op, Tensor& a, Tensor& b) {
  expect(a.type == b.type, "the operands' types differ");
  const bool floating = is_floating(a.type);
  expect(floating ? op.real != nullptr && a.type == api::MPSDataTypeFloat32 : op.integer != nullptr,
         "the op has no known result for this type");
  expect(a.type != api::MPSDataTypeBool || op.gives_bool, "there is no arithmetic on bool");
  const Sizes shape = joint_shape(a.shape, b.shape);
  return graph.add(op.gives_bool ? api::MPSDataTypeBool : a.type, shape, {a, b}, [=, &a, &b](const Operands& in) {
    Cells x = broadcast(in[0], a.shape, shape);
    const Cells y = broadcast(in[1], b.shape, shape);
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!floating) {
        x[i].integer = op.integer(x[i].integer, y[i].integer);
      } else if (op.gives_bool) {
        x[i].integer = static_cast<Int>(op.real(x[i].real, y[i].real));
      } else {
        x[i].real = op.real(x[i].real, y[i].real);
      }
    }
    return x;
  });
}

// From floating point, an integer saturates.
Int truncated(double x, api::MPSDataType type) {
  if (type == api::MPSDataTypeBool) return x != 0 ? 1 : 0;
  if (std::isnan(x)) return 0;
  if (type == api::MPSDataTypeUInt8) x = std::clamp(x, 0.0, 255.0);
  if (type == api::MPSDataTypeInt32) x = std::clamp<double>(x, INT32_MIN, INT32_MAX);
  return x >= 0x1p63 ? INT64_MAX : static_cast<Int>(std::max(x, -0x1p63));
}

void define_casts() {
  define<Graph>("castTensor:toType:name:", [](Graph& graph, Tensor& x, api::MPSDataType type, Id) {
    return graph.add(type, x.shape, {x}, [from = x.type, type](const Operands& in) {
      Cells cells = in[0];
      if (is_floating(from) == is_floating(type)) return cells;
      for (Cell& cell : cells) {
        cell = is_floating(type) ? Cell{.real = static_cast<double>(cell.integer)}
                                 : Cell{.integer = truncated(cell.real, type)};
      }
      return cells;
    });
  });
  define<Graph>("reinterpretCastTensor:toType:name:", [](Graph& graph, Tensor& x, api::MPSDataType type, Id) {
    expect(x.type == api::MPSDataTypeFloat32 && type == api::MPSDataTypeInt32, "only f32 to i32 is modelled");
    return graph.add(type, x.shape, {x}, [](const Operands& in) {
      Cells cells = in[0];
      for (Cell& cell : cells) cell.integer = std::bit_cast<std::int32_t>(static_cast<float>(cell.real));
      return cells;
    });
  });
}

std::string op_name(const char* rest) { return current_selector().substr(0, current_selector().rfind(rest)); }

}  // namespace

void define_elementwise_ops() {
  define_casts();
  for (const auto& [name, meaning] : unary_ops()) {
    define<Graph>((name + "WithTensor:name:").c_str(), [](Graph& graph, Tensor& x, Id) {
      return apply(graph, unary_ops().at(op_name("WithTensor")), x, x);
    });
  }
  for (const auto& [name, meaning] : binary_ops()) {
    define<Graph>((name + "WithPrimaryTensor:secondaryTensor:name:").c_str(),
                  [](Graph& graph, Tensor& a, Tensor& b, Id) {
                    return apply(graph, binary_ops().at(op_name("WithPrimaryTensor")), a, b);
                  });
  }
  define<Graph>("identityWithTensor:name:", [](Graph& graph, Tensor& x, Id) {
    return graph.add(x.type, x.shape, {x}, [](const Operands& in) { return in[0]; });
  });
  define<Graph>("selectWithPredicateTensor:truePredicateTensor:falsePredicateTensor:name:",
                [](Graph& graph, Tensor& test, Tensor& a, Tensor& b, Id) {
                  expect(test.type == api::MPSDataTypeBool && a.type == b.type, "select needs a bool and a like pair");
                  const Sizes shape = joint_shape(test.shape, joint_shape(a.shape, b.shape));
                  return graph.add(a.type, shape, {test, a, b}, [shape, &test, &a, &b](const Operands& in) {
                    Cells result = broadcast(in[0], test.shape, shape);
                    const Cells x = broadcast(in[1], a.shape, shape);
                    const Cells y = broadcast(in[2], b.shape, shape);
                    for (std::size_t i = 0; i < x.size(); ++i) result[i] = result[i].integer != 0 ? x[i] : y[i];
                    return result;
                  });
                });
}

}  // namespace stand_in
