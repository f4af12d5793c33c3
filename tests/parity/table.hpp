// Tables whose rows pair an expression in PyTorch with one in Volute.
//
// A row's inputs are Python too: r(shape) is normal, u(low, high, shape) uniform, i(low, high, shape) integer,
// mask(shape) bool, and t(values) literal. Both expressions call them a, b, c and d, and call a layer m.
#pragma once

#include <memory>

#include <volute/nn/module.hpp>

#include "oracle.hpp"

#define PARITY_OPERANDS                                                                                 \
  [[maybe_unused]] const Tensor &a, [[maybe_unused]] const Tensor &b, [[maybe_unused]] const Tensor &c, \
      [[maybe_unused]] const Tensor &d

/// An op. Several results go in braces.
#define OP(inputs, torch, ...)                                                                   \
  ::parity::Row {                                                                                \
    inputs, torch, [](nn::Module&, PARITY_OPERANDS) -> ::parity::Results { return __VA_ARGS__; } \
  }

/// A module, made by `torch_layer` and by `layer`, and how each side calls it.
#define MODULE(inputs, torch_layer, layer, torch, ...)                 \
  ::parity::Row {                                                      \
    inputs, torch,                                                     \
        [](nn::Module& module, PARITY_OPERANDS) -> ::parity::Results { \
          const auto& m = dynamic_cast<decltype(layer)&>(module);      \
          return __VA_ARGS__;                                          \
        },                                                             \
        torch_layer, []() -> nn::Module* { return new auto(layer); }   \
  }

/// A layer, which both sides call on a.
#define LAYER(inputs, torch_layer, ...)                                                                      \
  ::parity::Row {                                                                                            \
    inputs, "m(a)", ::parity::call_layer, torch_layer, []() -> nn::Module* { return new auto(__VA_ARGS__); } \
  }

namespace parity {

struct Results {
  Results(const Tensor& result);
  Results(Tensors results);
  Results(std::initializer_list<Tensor> results);
  Tensors list;
};

struct Row {
  /// For a row that is several ops, whose roundings to 16 bits add up. It runs in f32 and f64.
  [[nodiscard]] Row wide() const;
  /// For a row that has no second derivative, or whose second derivative PyTorch cannot compute.
  [[nodiscard]] Row first_order() const;

  const char* inputs;
  const char* torch;
  Results (*volute)(nn::Module& module, const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d);
  const char* torch_layer = "";
  nn::Module* (*make)() = nullptr;
  bool wide_only = false;
  bool second_order = true;
};

Results call_layer(nn::Module& module, PARITY_OPERANDS);

/// Compares each row's values, dtypes, gradients and layer state with PyTorch's in f64: in every dtype, in two memory
/// layouts, and for a layer in both modes. In f64 it compares second derivatives too.
void check(std::initializer_list<Row> rows);

/// Compares each row under Autocast with PyTorch's under autocast.
void check_autocast(std::initializer_list<Row> rows);

}  // namespace parity
