// Moves values between the host, the devices and the caller's own memory.
#include "runtime/exchange.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"

namespace volute {
namespace runtime {
namespace {

std::size_t offset_of(const Tensor& x) { return static_cast<std::size_t>(layout_of(x).offset) * size_of(x.dtype()); }

std::byte* address_of(const Tensor& x) { return backend::address(value_of(x).memory.at(offset_of(x))); }

std::size_t bytes_of(const Tensor& x) { return static_cast<std::size_t>(x.numel()) * size_of(x.dtype()); }

void fill_from(const void* data, const Tensor& fresh) {
  if (fresh.numel() > 0) value_of(fresh).device.copier.upload(value_of(fresh).memory, data, bytes_of(fresh));
}

void download(const Tensor& x, void* data) {
  if (x.numel() > 0) value_of(x).device.copier.download(data, value_of(x).memory, offset_of(x), bytes_of(x));
}

Layout packed_like(const Layout& layout) { return dense(layout.shape, memory_order(layout)); }

void expect_addresses(const Device& device) {
  require(dlpack_type(device) != 0, "{} cannot share memory, as its buffers have no plain addresses", device);
}

}  // namespace

Tensor upload(const void* data, const Shape& shape, DType dtype, const Device& device) {
  Tensor result = allocate_tensor(row_major(shape), dtype, device.state());
  fill_from(data, result);
  return result;
}

Tensor transfer(const Tensor& x, const Device& device) {
  DeviceState& from = value_of(x).device;
  DeviceState& to = device.state();
  if (&from == &to) return make_tensor(view_of(x));
  const Layout layout = packed_like(layout_of(x));
  const Tensor source = arrange(x, layout, x.dtype());
  launch_for_reading(source);
  Tensor result = allocate_tensor(layout, x.dtype(), to);
  if (from.is_host()) {
    fill_from(address_of(source), result);
  } else if (to.is_host()) {
    download(source, address_of(result));
  } else {
    std::vector<std::byte> host(bytes_of(x));
    download(source, host.data());
    fill_from(host.data(), result);
  }
  return result;
}

int dlpack_type(const Device& device) { return device.state().info.dlpack_type; }

Tensor borrow(const void* data, const Shape& shape, const Ints& strides, DType dtype, const Device& device,
              void* stream, std::function<void()> release) {
  expect_addresses(device);
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const auto size = static_cast<std::int64_t>(size_of(dtype));
  require(address % size == 0, "the address {} is not aligned for {}", data, dtype);
  // Values start at an aligned address, and no element lies before it.
  std::int64_t lowest = 0;
  for (int axis = 0; axis < shape.size(); ++axis)
    lowest += std::min<std::int64_t>(0, (shape[axis] - 1) * strides[axis]);
  const std::uintptr_t base = (address + lowest * size) / 16 * 16;
  Ref<Value> value(new Value(device.state(), dtype, row_major(shape).shape.numel()));
  device.state().stream().follow(stream);
  value->memory = Memory(reinterpret_cast<void*>(base));
  if (release) value->give_back = std::make_unique<std::function<void()>>(std::move(release));
  return Tensor(
      new TensorBody(std::move(value), Layout{shape, strides, static_cast<std::int64_t>(address - base) / size}));
}

Tensor copy_in(const void* data, const Shape& shape, const Ints& strides, DType dtype, const Device& device,
               void* stream) {
  const Tensor source = borrow(data, shape, strides, dtype, device, stream, {});
  Tensor result = copy(source, packed_like(layout_of(source)), dtype);
  launch(result);
  device.state().stream().lead(stream);
  return result;
}

void copy_out(const Tensor& x, void* data, const Ints& strides, void* stream) {
  // Waiting for the checks of indices would stall a caller who gave a stream.
  stream != nullptr ? launch(x) : launch_for_reading(x);
  if (x.numel() == 0) return;
  const Tensor target = borrow(data, x.shape(), strides, x.dtype(), x.device(), stream, {});
  launch(overwrite(view(target, row_major(x.shape())), layout_of(target), x));
  value_of(x).device.stream().lead(stream);
}

Loan lend(const Tensor& x, void* stream) {
  expect_addresses(x.device());
  const bool backwards = std::ranges::any_of(layout_of(x).strides, [](std::int64_t stride) { return stride < 0; });
  const auto lent =
      std::make_shared<Tensor>(backwards ? copy(x, row_major(x.shape()), x.dtype()) : make_tensor(view_of(x)));
  stream != nullptr ? launch(*lent) : launch_for_reading(*lent);
  value_of(x).device.stream().lead(stream);
  return {x.numel() > 0 ? address_of(*lent) : nullptr, layout_of(*lent).strides, lent};
}

}  // namespace runtime

void Tensor::read(void* destination, DType dtype) const {
  runtime::DeviceState& device = runtime::value_of(*this).device;
  if ((device.info.dtypes >> static_cast<unsigned>(dtype) & 1U) == 0) {
    return runtime::transfer(*this, Device()).read(destination, dtype);
  }
  const Tensor source = runtime::arrange(*this, row_major(shape()), dtype);
  runtime::launch_for_reading(source);
  runtime::download(source, destination);
}

}  // namespace volute
