#pragma once

#include <volute/tensor.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace volute {

/// Whether this thread records history.
[[nodiscard]] VOLUTE_API bool grad_enabled();

/// Turns the recording of history on or off in this thread, while it lives.
class VOLUTE_API GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool outer_;
};

/// While it lives, this thread records no history.
struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

/// Mixed precision. While it lives, this thread's convolutions and matrix products cast f32 operands to bf16 or f16.
/// Sums and losses stay in f32. std::nullopt turns it off.
class VOLUTE_API Autocast {
 public:
  explicit Autocast(std::optional<DType> dtype = DType::bf16);
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

  /// The dtype in force in this thread.
  [[nodiscard]] static std::optional<DType> current();

 private:
  std::optional<DType> outer_;
};

struct GradOptions {
  Tensor grad_output = {};    ///< Weights the output's elements. Needed if it has more than one.
  bool retain_graph = false;  ///< Keeps the history for another pass.
  bool create_graph = false;  ///< Gives the gradients a history of their own, and keeps this one.
  bool allow_unused = false;  ///< An input that the output does not depend on gets an undefined tensor, not an error.
};

/// The gradient of `output` with respect to each input. No leaf's gradient changes.
[[nodiscard]] VOLUTE_API std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                                                  const GradOptions& options = {});

/// Calls `hook` with the tensor's whole gradient in each backward pass. A defined result replaces that gradient.
/// A hook on a parameter's value stays with the parameter. Returns a function that removes the hook.
VOLUTE_API std::function<void()> register_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook);

/// An op with a backward pass of your own.
struct Function {
  using Tensors = std::vector<Tensor>;

  std::string name = "function";  ///< For error messages.
  /// Computes the outputs, with no history, and puts what backward needs in `saved`.
  std::function<Tensors(const Tensors& inputs, Tensors& saved)> forward;
  /// Gives each input a gradient of its shape, or an undefined tensor. Unused outputs get zeros as their gradient.
  std::function<Tensors(const Tensors& output_grads, const Tensors& saved)> backward;

  [[nodiscard]] VOLUTE_API Tensors operator()(const Tensors& inputs) const;
};

/// Calls `function` without keeping its activations, and calls it again in the backward pass, with the same random
/// numbers and with no update to any buffer. What it refers to must live until then.
VOLUTE_API Tensor checkpoint(const std::function<Tensor(const Tensor&)>& function, const Tensor& input);
/// The same, for several inputs and outputs.
[[nodiscard]] VOLUTE_API std::vector<Tensor> checkpoint(
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function, const std::vector<Tensor>& inputs);

}  // namespace volute
