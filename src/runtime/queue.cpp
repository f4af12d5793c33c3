#include "runtime/queue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/execute.hpp"
#include "runtime/settings.hpp"
#include "runtime/task.hpp"

namespace volute::runtime {
namespace {

struct Cap {
  std::size_t records;
  std::size_t bytes;
};

constexpr Cap inference_cap{256, std::size_t{256} << 20};
constexpr Cap training_cap{8192, std::size_t{512} << 20};
constexpr Cap hard_cap{32768, std::size_t{4} << 30};
// A device takes several times as long over a record as the host does, so each portion covers the next one's recording.
constexpr std::size_t first_portion = 128;
constexpr std::size_t last_portion = 512;

// A matrix that is used more often than this is in a loop, so its packed copy is kept even in training.
constexpr int products_before_keeping = 8;

void expect_computed(const Value& value) {
  if (value.failure) fail("a tensor was used that could not be computed: {}", *value.failure);
}

}  // namespace

int Queue::slot_of(Value& value, const Geometry& geometry) {
  if (value.pending.load(std::memory_order_acquire)) return value.slot;
  const int next_slot = static_cast<int>(trace_.slots.size());
  const int slot = ready_slots_.number(&value, next_slot);
  if (slot != next_slot) return slot;
  value.retain();
  const bool stable = value.serial.load(std::memory_order_relaxed) != 0;
  trace_.slots.push_back({Ref(&value), value.count, -1, value.dtype, stable});
  hash_.add(value.count, static_cast<int>(value.dtype) * 2 + static_cast<int>(stable));
  if (!stable) held_bytes_ += static_cast<std::size_t>(geometry.footprint) * size_of(value.dtype);
  return slot;
}

Tensor Queue::add_result(DType dtype, const Geometry& geometry) {
  Ref<Value> value(new Value(device, dtype, geometry.footprint));
  value->origin = this;
  value->slot = static_cast<int>(trace_.slots.size());
  value->pending.store(true, std::memory_order_relaxed);
  trace_.slots.push_back({value, value->count, static_cast<int>(trace_.records.size()), dtype});
  return Tensor(new TensorBody(std::move(value), geometry));
}

Tensor Queue::append(Form form, const Geometry& geometry, std::span<const Use> uses, const vl_op* op, Tensor* taps) {
  for (const Use& use : uses) {
    if (use.value != nullptr && use.value->origin != this && use.value->pending) use.value->origin->flush();
  }
  std::unique_lock lock(mutex_);
  for (const Use& use : uses) {
    if (use.value != nullptr) expect_computed(*use.value);
  }
  const int first_input = static_cast<int>(trace_.inputs.size());
  for (const Use& use : uses) {
    const int slot = use.value != nullptr ? slot_of(*use.value, *use.geometry) : -1;
    const Layout& layout = use.geometry != nullptr ? use.geometry->layout : geometry.layout;
    trace_.inputs.push_back({use.kind, slot, use.number, layout});
    // Offsets and scalars come with each launch.
    int start = 0;
    if (slot >= 0) {
      trace_.slots[slot].read = true;
      if (layout.offset != 0) start = is_aligned(layout.offset, use.value->dtype) ? 1 : 2;
    }
    hash_.add((slot * 4 + static_cast<int>(use.kind)) * 4 + start);
    if (use.kind != InputKind::scalar) hash_.add(use.geometry != nullptr ? use.geometry->hash : use.number.i);
  }

  if (op != nullptr && op->kind == VL_MATMUL && uses[1].geometry->footprint == uses[1].value->count)
    form.constant_weight |= ++trace_.slots[trace_.inputs[first_input + 1].slot].products > products_before_keeping;

  const bool new_phase = std::exchange(last_thread_phase_, this_thread().phase) != this_thread().phase;
  const int phase = trace_.records.empty() ? 0 : trace_.records.back().phase + static_cast<int>(new_phase);
  Tensor result = add_result(form.result, geometry);
  if (taps != nullptr) *taps = add_result(taps_dtype(op->pool), geometry);
  trace_.records.push_back({form, phase, first_input, static_cast<int>(uses.size()), value_of(result).slot,
                            taps != nullptr ? value_of(*taps).slot : -1,
                            op != nullptr ? static_cast<int>(trace_.ops.size()) : -1, geometry.layout});
  hash_.add(std::bit_cast<std::uint64_t>(std::array<std::uint8_t, 8>{
                std::to_underlying(form.kind), static_cast<std::uint8_t>(form.opcode), std::to_underlying(form.dtype),
                std::to_underlying(form.result), form.constant_weight, static_cast<std::uint8_t>(phase),
                static_cast<std::uint8_t>(uses.size())}),
            geometry.hash);
  if (op != nullptr) {
    trace_.ops.push_back(*op);
    add_parameters(hash_, *op);
  }

  const bool due = trace_.records.size() >= hard_cap.records || held_bytes_ >= hard_cap.bytes;
  lock.unlock();
  if (due || settings().eager.load(std::memory_order_relaxed)) flush();
  return result;
}

void Queue::rebind(const std::shared_ptr<Cell>& cell, const Tensor& tensor) {
  Tensor old;
  const std::scoped_lock lock(mutex_);
  const Value& value = value_of(tensor);
  const bool pending_here = value.origin == this && value.pending;
  if (!value.pending) expect_computed(value);
  old = cell->exchange(tensor);
  if (!pending_here) return;
  if (!old.defined()) return undo_.push_back({cell, -1, {}});
  // A pending old value has an earlier entry behind it. The trace's reference to a ready one does not bar its reuse.
  const View& view = view_of(old);
  if (!view.value->pending) undo_.push_back({cell, slot_of(*view.value, view.geometry), view.geometry});
}

Tensor Queue::revive(const View& view, Edge edge) {
  const Value& value = *view.value;
  if (value.pending) {
    // A flush must see the new handle, or have ended.
    const std::scoped_lock lock(value.origin->mutex_);
    if (value.pending) return make_tensor(view, std::move(edge));
  }
  if (!value.recipe) return make_tensor(view, std::move(edge));

  const Trace& recipe = *value.recipe;
  std::vector<Tensor> results(recipe.slots.size());
  for (const Record& record : recipe.records) {
    std::array<Geometry, 3> geometries;
    std::array<Use, 3> uses;
    for (int i = 0; i < record.input_count; ++i) {
      const Input& input = recipe.inputs_of(record)[i];
      uses[i].kind = input.kind;
      uses[i].number = input.number;
      if (input.kind <= InputKind::index) uses[i].geometry = &(geometries[i] = input.layout);
      if (input.slot < 0) continue;
      uses[i].value =
          results[input.slot].defined() ? &value_of(results[input.slot]) : recipe.slots[input.slot].value.get();
    }
    results[record.slot] = of(value.device).append(record, record.layout, std::span(uses).first(record.input_count));
  }
  return Tensor(new TensorBody(view_of(results.back()).value, view.geometry, std::move(edge)));
}

std::optional<Queue::UnreadOp> Queue::unread_op(const Value& result) {
  const std::scoped_lock lock(mutex_);
  if (result.origin != this || !result.pending || trace_.slots[result.slot].read) return std::nullopt;
  const Record& record = trace_.records[trace_.slots[result.slot].record];
  if (record.kind != RecordKind::op) return std::nullopt;
  UnreadOp found{trace_.ops[record.op], {}, record.layout.shape};
  for (auto [tensor, input] : std::views::zip(found.inputs, trace_.inputs_of(record))) {
    tensor = Tensor(new TensorBody(trace_.slots[input.slot].value, input.layout));
  }
  return found;
}

void Queue::flush() {
  std::vector<Slot> released;  // Releasing can call the program back, so it waits for the unlocking.
  const std::scoped_lock lock(mutex_);
  run(released);
}

void Queue::run(std::vector<Slot>& released) {
  if (trace_.slots.empty()) return;
  feed_at_ = 0;
  const auto reset = [&] {
    for (const Slot& slot : trace_.slots) {
      if (slot.record >= 0) slot.value->pending.store(false, std::memory_order_release);
    }
    released.reserve(trace_.slots.size());
    released.swap(trace_.slots);
    trace_.records.clear();
    trace_.inputs.clear();
    trace_.ops.clear();
    ready_slots_.clear();
    undo_.clear();
    hash_ = {};
    held_bytes_ = 0;
  };
  try {
    execute(device, trace_, hash_);
  } catch (const std::exception& error) {
    undo(error.what());
    reset();
    throw;
  }
  reset();
}

void Queue::undo(const char* failure) {
  const auto message = std::make_shared<const std::string>(failure);
  for (const Slot& slot : trace_.slots) {
    if (slot.record < 0) continue;
    slot.value->failure = message;
    slot.value->memory = {};
  }
  for (const Undo& entry : std::views::reverse(undo_)) {
    const std::shared_ptr<Cell> cell = entry.cell.lock();
    const Tensor now = cell ? cell->get() : Tensor();
    if (!now.defined() || value_of(now).origin != this || value_of(now).failure != message) continue;
    cell->set(entry.slot < 0 ? Tensor()
                             : make_tensor({trace_.slots[entry.slot].value, entry.geometry}, now.body().edge));
  }
}

void Queue::flush_at_boundary() {
  const ThreadState& thread = this_thread();
  if (thread.module_depth > 0 || thread.in_backward) return;
  const Cap cap = thread.grad_enabled ? training_cap : inference_cap;
  for (Queue* queue = thread.queues; queue != nullptr; queue = queue->next) {
    std::unique_lock lock(queue->mutex_);
    const bool due = queue->trace_.records.size() >= cap.records || queue->held_bytes_ >= cap.bytes;
    lock.unlock();
    if (due) queue->flush();
  }
}

void Queue::feed_idle_devices() {
  for (Queue* queue = this_thread().queues; queue != nullptr; queue = queue->next) {
    if (queue->feed_at_ == 0) continue;
    std::unique_lock lock(queue->mutex_);
    const std::size_t portion = queue->feed_at_;
    if (queue->trace_.records.size() < portion) continue;
    lock.unlock();
    queue->flush();
    queue->feed_at_ = portion < last_portion ? portion * 4 : 0;
  }
}

std::int64_t Queue::add_check(const char* op, std::int64_t size) {
  constexpr std::size_t most_open = 4096;
  std::unique_lock lock(mutex_);
  if (open_checks_ == most_open) {
    lock.unlock();
    throw_fault();
    lock.lock();
  }
  checks_.resize(std::max(checks_.size(), open_checks_ + 1));
  checks_[open_checks_++] = {op, size};
  return static_cast<std::int64_t>(open_checks_) * 4 * index_bound;
}

void Queue::throw_fault() {
  std::vector<Slot> released;
  const std::scoped_lock lock(mutex_);
  const bool drains = !device.is_host() && trace_.records.size() >= last_portion;
  run(released);
  if (drains) feed_at_ = first_portion;
  const Tensor found = std::exchange(open_checks_, 0) > 0 ? fault->get() : Tensor();
  std::int64_t code = 0;
  if (found.defined()) device.copier.download(&code, value_of(found).memory, 0, sizeof code);
  if (code == 0) return;
  fault->set({});
  const std::int64_t number = (code + 2 * index_bound) / (4 * index_bound);
  const Check& check = checks_[number - 1];
  fail("{}: index {} is out of range for size {}", check.op, code - number * 4 * index_bound, check.size);
}

void launch(const Tensor& x) {
  const Value& value = value_of(x);
  if (value.pending) value.origin->flush();
  expect_computed(value);
}

void launch_for_reading(const Tensor& x) {
  const Value& value = value_of(x);
  if (value.pending) value.origin->throw_fault();
  Queue::of(value.device).throw_fault();
  expect_computed(value);
}

}  // namespace volute::runtime
