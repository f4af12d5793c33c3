#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/hash.hpp"
#include "core/numbering.hpp"
#include "runtime/trace.hpp"

namespace volute::runtime {

/// An input of a record that is about to be made.
struct Use {
  Use() = default;
  Use(const Tensor& x) : value(view_of(x).value.get()), geometry(&view_of(x).geometry) {}

  InputKind kind = InputKind::tensor;
  Value* value = nullptr;
  const Geometry* geometry = nullptr;  ///< Null for a number.
  vl_scalar number{};
};

/// One thread's pending ops on one device. Only that thread appends, but any thread may flush. Queues are never
/// destroyed: one whose thread has ended keeps its pending values, and goes to the next thread that needs a queue.
class Queue {
 public:
  /// This thread's queue.
  static Queue& of(DeviceState& device);

  /// Records an op whose result is dense in `geometry`. It flushes the queues of other threads that make its inputs.
  Tensor append(Form form, const Geometry& geometry, std::span<const Use> uses, const vl_op* op = nullptr,
                Tensor* taps = nullptr);
  /// Puts a tensor in a cell. Should the tensor fail to be computed, the cell goes back to what it held.
  void rebind(const std::shared_ptr<Cell>& cell, const Tensor& tensor);
  /// A tensor for a view that was saved without one. A value that was left as a recipe is recorded again.
  static Tensor revive(const View& view, Edge edge);

  /// A pending op whose result nothing has read yet.
  struct UnreadOp {
    vl_op op;
    std::array<Tensor, 3> inputs;  ///< Undefined past the last.
    Shape shape;
  };
  std::optional<UnreadOp> unread_op(const Value& result);

  void flush();
  /// Flushes all of this thread's queues that are long enough, where a module call or a backward pass has ended.
  static void flush_at_boundary();
  /// Called between the steps of a backward pass. A device that a read has left idle gets the first few at once.
  static void feed_idle_devices();

  /// Nonzero from an index error until that is thrown; undefined if no index was ever checked.
  const std::shared_ptr<Cell> fault = std::make_shared<Cell>();
  /// A check of indices. Its fault is the number that this returns plus the index, kept within ±index_bound.
  std::int64_t add_check(const char* op, std::int64_t size);
  static constexpr std::int64_t index_bound = std::int64_t{1} << 47;
  /// Flushes, waits for any checks, and throws the error that they found.
  void throw_fault();

  DeviceState& device;
  Queue* next = nullptr;  ///< Of the same thread.

 private:
  struct Undo {
    std::weak_ptr<Cell> cell;
    int slot;  ///< -1 if the cell was empty.
    Geometry geometry;
  };
  struct Check {
    const char* op;
    std::int64_t size;
  };
  friend struct QueuePool;

  explicit Queue(DeviceState& on) : device(on) {}
  int slot_of(Value& value, const Geometry& geometry);
  Tensor add_result(DType dtype, const Geometry& geometry);
  void run(std::vector<Slot>& released);
  void undo(const char* failure);

  std::mutex mutex_;
  Trace trace_;
  Hash hash_;  ///< Of all in the trace that a plan depends on.
  Numbering ready_slots_;
  std::vector<Undo> undo_;
  std::size_t held_bytes_ = 0;
  int last_thread_phase_ = 0;
  std::atomic<std::size_t> feed_at_ = 0;  ///< How many records the device, if it is idle, is waiting for.
  std::vector<Check> checks_;
  std::size_t open_checks_ = 0;
};

/// Has x computed, and throws if that failed. The device may still be working on it.
void launch(const Tensor& x);
/// The same for a tensor that the host is about to read. It also throws any index error.
void launch_for_reading(const Tensor& x);

}  // namespace volute::runtime
