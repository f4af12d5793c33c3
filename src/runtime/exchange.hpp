// Memory that is shared with the caller. `stream` is a native handle, such as a cudaStream_t, or null for none.
#pragma once

#include <volute/tensor.hpp>

#include <functional>
#include <memory>

#include "core/layout.hpp"

namespace volute::runtime {

/// The DLDeviceType of a device whose memory has plain addresses, or 0.
int dlpack_type(const Device& device);

/// A tensor over the caller's memory on a device, which is never written. `data` locates element [0, ..., 0].
/// Reads wait for the stream's work so far. `release` is called once the device has finished with the memory.
Tensor borrow(const void* data, const Shape& shape, const Ints& strides, DType dtype, const Device& device,
              void* stream, std::function<void()> release);

/// A copy of the caller's memory on a device. Work that the stream gets later may overwrite the memory. With no
/// stream, the copy has finished on return.
Tensor copy_in(const void* data, const Shape& shape, const Ints& strides, DType dtype, const Device& device,
               void* stream);

/// Writes x to the caller's memory on x's device, in order on the stream, or before returning if there is none.
void copy_out(const Tensor& x, void* data, const Ints& strides, void* stream);

/// A tensor's memory, which stays as it is while `owner` lives.
struct Loan {
  const void* data;  ///< Element [0, ..., 0].
  Ints strides;      ///< Never negative.
  std::shared_ptr<void> owner;
};

/// Computes x, and makes the stream wait for it, or the host if there is no stream.
Loan lend(const Tensor& x, void* stream);

}  // namespace volute::runtime
