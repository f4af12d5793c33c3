#pragma once

#include <volute/device.hpp>
#include <volute/dtype.hpp>
#include <volute/shape.hpp>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace volute {

namespace runtime {
struct TensorBody;
}
class Operand;

/// The dtype and device of a new tensor or layer.
struct TensorOptions {
  std::optional<DType> dtype = {};  ///< f32, unless the function says otherwise.
  Device device = {};
};

/// Indices from start up to stop along one axis. Negative ones count from the end, and both are clamped to the axis.
struct Range {
  std::int64_t start = 0;
  std::int64_t stop = std::numeric_limits<std::int64_t>::max();
  std::int64_t step = 1;
};

/// A range for each leading axis; the other axes are whole.
using Region = std::vector<Range>;

/// A cheap handle to an immutable array. Assignments rebind the handle, and no other handle sees a change.
/// Negative axes count from the end.
class VOLUTE_API [[nodiscard]] Tensor {
 public:
  /// An undefined tensor, which stands for a missing argument or gradient. Ops refuse it.
  Tensor() noexcept : body_(nullptr) {}
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~Tensor() {
    if (body_ != nullptr) release();
  }

  [[nodiscard]] bool defined() const { return body_ != nullptr; }
  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] int rank() const { return shape().size(); }
  [[nodiscard]] std::int64_t size(int axis) const;
  [[nodiscard]] std::int64_t numel() const { return shape().numel(); }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Device device() const;
  /// For making another tensor with this dtype and device.
  [[nodiscard]] TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }

  /// Waits for the values, and copies them as `dtype`, in row-major order, to host memory with room for them.
  void read(void* destination, DType dtype) const;
  /// The value of a tensor with one element.
  template <Element T>
  [[nodiscard]] T item() const {
    T value{};
    expect_one_element().read(&value, dtype_of<T>);
    return value;
  }
  /// The values in row-major order.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>> values(static_cast<std::size_t>(numel()));
    read(values.data(), dtype_of<T>);
    if constexpr (std::same_as<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  [[nodiscard]] bool requires_grad() const;
  /// The same values as a new leaf, whose gradient backward() collects.
  Tensor requiring_grad() const;
  /// The same values with no history.
  Tensor detach() const;
  /// A leaf's gradient so far; undefined if it has none.
  Tensor grad() const;
  /// Adds the gradient of this tensor to every leaf that it depends on. `gradient` weights its elements, and may be
  /// left out if there is only one. The history is freed, unless `retain_graph` keeps it for another pass.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;

  Tensor to(DType dtype) const;
  Tensor to(const Device& device) const;

  /// One size may be -1.
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(int first = 0, int last = -1) const;  ///< Merges a run of axes, with both ends included.
  Tensor squeeze(int axis) const;                      ///< An axis whose size is not 1 stays.
  Tensor unsqueeze(int axis) const;
  Tensor permute(const Ints& axes) const;
  Tensor transpose(int a, int b) const;
  /// Repeats axes of size 1, and adds leading ones, without copying. -1 keeps a size.
  Tensor expand(const Shape& shape) const;
  Tensor slice(int axis, std::int64_t start, std::int64_t stop = Range{}.stop, std::int64_t step = 1) const;
  Tensor slice(const Region& region) const;
  /// One index along an axis, which the result lacks.
  Tensor select(int axis, std::int64_t index) const;
  Tensor operator[](std::int64_t index) const { return select(0, index); }

  /// These reduce over the given axes, or over all of them if none is given.
  Tensor sum(const Ints& axes = {}, bool keepdim = false) const;
  Tensor mean(const Ints& axes = {}, bool keepdim = false) const;
  Tensor max(const Ints& axes = {}, bool keepdim = false) const;
  Tensor min(const Ints& axes = {}, bool keepdim = false) const;
  /// The index of the first greatest element along an axis, or in the flattened tensor.
  Tensor argmax(std::optional<int> axis = {}, bool keepdim = false) const;

  /// Rebinds this handle to a tensor with the region replaced. It costs only the region if the old value is dead.
  Tensor& set(const Region& region, const Operand& values) &;
  Tensor& operator+=(const Operand& other) &;
  Tensor& operator-=(const Operand& other) &;
  Tensor& operator*=(const Operand& other) &;
  Tensor& operator/=(const Operand& other) &;

  /// For the runtime's own use. The constructor takes over one reference.
  explicit Tensor(runtime::TensorBody* body) : body_(body) {}
  [[nodiscard]] runtime::TensorBody& body() const {
    if (body_ == nullptr) refuse_undefined();
    return *body_;
  }

 private:
  void release() noexcept;
  [[nodiscard]] const Tensor& expect_one_element() const;
  [[noreturn]] static void refuse_undefined();

  runtime::TensorBody* body_;
};

/// An argument that may be a tensor, a parameter or a plain number.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}
  template <class T>
    requires requires(const T& cell) { cell.operator Tensor(); }
  Operand(const T& cell) : tensor_(cell.operator Tensor()) {}

  [[nodiscard]] const std::optional<Scalar>& number() const { return number_; }  ///< Empty for a tensor.
  /// Undefined for a number.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  std::optional<Scalar> number_;
};

/// Tensors by name, as in a state_dict or a file.
using TensorMap = std::map<std::string, Tensor>;

/// Prints the values, shortened if there are many, with the shape, dtype and device.
VOLUTE_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace volute
