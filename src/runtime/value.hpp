// What stands behind a Tensor: a view of a value, and its place in the history.
#pragma once

#include <volute/tensor.hpp>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/layout.hpp"
#include "core/ref.hpp"
#include "core/spin_lock.hpp"
#include "runtime/allocator.hpp"
#include "runtime/recycled.hpp"

namespace volute::runtime {

class Queue;
struct Trace;

/// What has been made from a value, and dies with it.
struct Derivative {
  std::uint64_t key = 0;
  Tensor tensor;
  std::shared_ptr<Memory> packed;
};

/// An immutable array of elements. While it is pending, only its queue may touch the last three fields. After that it
/// has one of them: memory, a recipe or a failure.
struct Value : Counted, Recycled<Value> {
  Value(DeviceState& on, DType type, std::int64_t elements);
  ~Value();
  static void destroy(Value* value) { delete value; }

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(count) * size_of(dtype); }
  /// Marks it as a weight or the like, which is worth deriving from.
  void make_stable();
  /// Empty if there is none.
  [[nodiscard]] Derivative find_derivative(std::uint64_t key) const;
  void add_derivative(Derivative derivative);

  DeviceState& device;
  const DType dtype;
  const std::int64_t count;
  /// How many tensors show it. Any other reference is a queue's, or is saved for a backward pass.
  std::atomic<int> handles = 0;
  std::atomic<std::uint64_t> serial = 0;  ///< Unique once it is stable; 0 until then.
  std::vector<Derivative> derivatives;
  mutable SpinLock derivatives_lock;
  std::unique_ptr<std::function<void()>> give_back;  ///< For borrowed memory.

  Queue* origin = nullptr;
  int slot = 0;  ///< In the origin's trace.
  std::atomic<bool> pending = false;

  Memory memory;
  std::unique_ptr<Trace> recipe;  ///< Maps whose last result it is.
  std::shared_ptr<const std::string> failure;
};

/// A layout, with the facts about it that every op would otherwise work out again.
struct Geometry {
  Geometry() = default;
  Geometry(const Layout& from);

  Layout layout;
  std::uint64_t hash = 0;      ///< Of the shape and strides.
  std::int64_t footprint = 0;  ///< Its elements, without the repeats of broadcasting.
  bool dense = false;
};

struct View {
  Ref<Value> value;
  Geometry geometry;
};

/// A node of the history, which is opaque to this layer.
struct Source : Counted {
  virtual ~Source() = default;
  /// Frees chains of any length without recursion.
  static void destroy(Source* source);

 private:
  Source* next_to_destroy_ = nullptr;
};

/// One output of a node.
struct Edge {
  Ref<Source> source;
  int output = 0;
};

struct TensorBody : Counted, Recycled<TensorBody> {
  TensorBody(Ref<Value> value, const Geometry& geometry, Edge from = {})
      : view{std::move(value), geometry}, edge(std::move(from)) {
    view.value->handles.fetch_add(1, std::memory_order_relaxed);
  }
  ~TensorBody() { view.value->handles.fetch_sub(1, std::memory_order_release); }

  const View view;
  const Edge edge;
};

inline const View& view_of(const Tensor& x) { return x.body().view; }
inline Value& value_of(const Tensor& x) { return *view_of(x).value; }

inline Tensor make_tensor(const View& view, Edge edge = {}) {
  return Tensor(new TensorBody(view.value, view.geometry, std::move(edge)));
}

/// A tensor with memory of its own, for a copy to fill.
Tensor allocate_tensor(const Layout& layout, DType dtype, DeviceState& device);

/// A tensor that any thread may replace.
class Cell {
 public:
  [[nodiscard]] Tensor get() const {
    const std::scoped_lock lock(mutex_);
    return tensor_;
  }
  Tensor exchange(Tensor tensor) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(tensor_, std::move(tensor));
  }
  void set(Tensor tensor) { static_cast<void>(exchange(std::move(tensor))); }

 private:
  mutable SpinLock mutex_;
  Tensor tensor_;
};

}  // namespace volute::runtime
