// The only mutable things: cells that hold a tensor.
#pragma once

#include <volute/tensor.hpp>

#include <memory>
#include <optional>

namespace volute {

namespace runtime {
struct CellState;
}

/// Holds state that is not trained, such as a running mean. Copies share the one cell, so assigning one ties the two.
class VOLUTE_API Buffer {
 public:
  /// Stands for a missing buffer. Its value is an undefined tensor.
  Buffer() = default;
  explicit Buffer(const Tensor& value);

  [[nodiscard]] bool defined() const { return cell_ != nullptr; }
  /// The current value, which later updates leave as it is.
  Tensor value() const;
  operator Tensor() const { return value(); }
  [[nodiscard]] Shape shape() const { return value().shape(); }
  /// Equal for tied cells.
  [[nodiscard]] const void* identity() const { return cell_.get(); }

  /// Replaces the value by one of any shape, dtype and device. Its history is dropped.
  void assign(const Tensor& value) const;
  /// Replaces the value as a step of training does: the shape and device must match, and the dtype and memory layout
  /// stay. It has no effect after an index error, where an UpdateIf says so, or while a checkpoint recomputes.
  void update(const Tensor& value) const;

 protected:
  [[nodiscard]] runtime::CellState& cell() const;

 private:
  std::shared_ptr<runtime::CellState> cell_;
};

/// A cell that is trained: backward() collects the gradient of its value.
class VOLUTE_API Parameter : public Buffer {
 public:
  Parameter() = default;
  explicit Parameter(const Tensor& value);

  [[nodiscard]] bool requires_grad() const;
  /// False freezes the parameter.
  void set_requires_grad(bool required) const;
  /// Undefined if there is none.
  Tensor grad() const;
  /// An undefined tensor clears the gradient.
  void set_grad(const Tensor& gradient) const;
};

/// While it lives, this thread's updates take effect only if a bool tensor with one element is true. The host never
/// waits for the answer.
class VOLUTE_API UpdateIf {
 public:
  explicit UpdateIf(const Tensor& condition);
  UpdateIf(const UpdateIf&) = delete;
  UpdateIf& operator=(const UpdateIf&) = delete;
  ~UpdateIf();

 private:
  Tensor condition_;
  const Tensor* outer_;
};

}  // namespace volute
