// Tensors in the caller's memory. A `stream` is the device's native handle, such as a cudaStream_t, or null for none.
#pragma once

#include <volute/tensor.hpp>

#include <functional>

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace volute {

/// Describes memory that holds an array.
struct BufferOptions {
  DType dtype = DType::f32;
  Ints strides = {};  ///< In elements. Row-major if empty.
  Device device = {};
  void* stream = nullptr;  ///< The stream whose work so far fills the memory.
};

/// Copies an array whose first element is at `data`. The memory may be overwritten on return, or by later work on the
/// stream if there is one.
VOLUTE_API Tensor from_buffer(const void* data, const Shape& shape, const BufferOptions& options = {});
/// Uses the array in place and never writes it. It must not change until `release` is called, from any thread.
VOLUTE_API Tensor borrow_buffer(const void* data, const Shape& shape, std::function<void()> release,
                                const BufferOptions& options = {});
/// Writes x to memory with room for it, converted to that memory's dtype and device. That is done on return, or in
/// order on the stream if there is one.
VOLUTE_API void to_buffer(const Tensor& x, void* data, const BufferOptions& options = {});

/// Shares x, read-only, until the result's deleter is called. The stream, or else the host, waits for the values.
[[nodiscard]] VOLUTE_API DLManagedTensorVersioned* to_dlpack(const Tensor& x, void* stream = nullptr);
/// Takes over another library's array, as borrow_buffer does. Its deleter is called once, even if this throws.
VOLUTE_API Tensor from_dlpack(DLManagedTensorVersioned* array, void* stream = nullptr);
/// The same, for libraries that predate DLPack 1.0.
VOLUTE_API Tensor from_dlpack(DLManagedTensor* array, void* stream = nullptr);

}  // namespace volute
