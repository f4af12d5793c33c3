#include "runtime/value.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "runtime/device_state.hpp"
#include "runtime/trace.hpp"

namespace volute {
namespace runtime {

Value::Value(DeviceState& on, DType type, std::int64_t elements) : device(on), dtype(type), count(elements) {
  if ((device.info.dtypes >> static_cast<unsigned>(dtype) & 1U) == 0) fail("{} has no {} tensors", Device(on), type);
}

Value::~Value() {
  if (!give_back) return;
  device.stream().wait_quietly();
  (*give_back)();
}

void Value::make_stable() {
  static std::atomic<std::uint64_t> last = 0;
  std::uint64_t none = 0;
  serial.compare_exchange_strong(none, ++last);
}

Derivative Value::find_derivative(std::uint64_t key) const {
  const std::scoped_lock lock(derivatives_lock);
  const auto found = std::ranges::find(derivatives, key, &Derivative::key);
  return found != derivatives.end() ? *found : Derivative();
}

void Value::add_derivative(Derivative derivative) {
  // An entry is stale once any other of its sources has changed, and only age tells.
  constexpr std::size_t most = 6;
  std::vector<Derivative> dropped;
  const std::scoped_lock lock(derivatives_lock);
  dropped = derivatives;
  std::erase_if(derivatives, [&](const Derivative& old) { return old.key == derivative.key; });
  if (derivatives.size() == most) derivatives.erase(derivatives.begin());
  derivatives.push_back(std::move(derivative));
}

Geometry::Geometry(const Layout& from) : layout(from), footprint(1), dense(is_dense(from)) {
  Hash steps;
  for (int axis = 0; axis < from.shape.size(); ++axis) {
    steps.add(from.shape[axis], from.strides[axis]);
    if (from.strides[axis] != 0 || from.shape[axis] == 0) footprint *= from.shape[axis];
  }
  hash = steps.value();
}

void Source::destroy(Source* source) {
  thread_local Source* waiting = nullptr;
  thread_local bool destroying = false;
  source->next_to_destroy_ = std::exchange(waiting, source);
  if (std::exchange(destroying, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_destroy_);
  destroying = false;
}

Tensor allocate_tensor(const Layout& layout, DType dtype, DeviceState& device) {
  Ref<Value> value(new Value(device, dtype, layout.shape.numel()));
  value->memory = device.allocator.allocate(value->bytes(), Purpose::upload);
  return Tensor(new TensorBody(std::move(value), layout));
}

}  // namespace runtime

Tensor::Tensor(const Tensor& other) noexcept : body_(other.body_) {
  if (body_ != nullptr) body_->retain();
}

void Tensor::release() noexcept {
  if (body_->release()) delete body_;
}

const Shape& Tensor::shape() const { return body().view.geometry.layout.shape; }
std::int64_t Tensor::size(int axis) const { return shape()[wrap_axis("size", axis, rank())]; }
DType Tensor::dtype() const { return body().view.value->dtype; }
Device Tensor::device() const { return Device(body().view.value->device); }

const Tensor& Tensor::expect_one_element() const {
  require(numel() == 1, "item: expected a tensor with one element, not one of shape {}", shape());
  return *this;
}

void Tensor::refuse_undefined() { fail("an undefined tensor was used: it was never assigned, or was moved from"); }

}  // namespace volute
