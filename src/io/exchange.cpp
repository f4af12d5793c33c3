// Buffers and DLPack, checked and handed to the runtime.
#include "runtime/exchange.hpp"

#include <dlpack/dlpack.h>
#include <volute/io/exchange.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "core/fail.hpp"

namespace volute {
namespace {

/// Checks a description of memory, and gives its strides.
Ints strides_of(const char* op, const void* data, const Shape& shape, const BufferOptions& options) {
  const Layout layout = row_major(shape);
  require(data != nullptr || shape.numel() == 0, "{}: the memory for shape {} is null", op, shape);
  require(reinterpret_cast<std::uintptr_t>(data) % size_of(options.dtype) == 0,
          "{}: the address {} is not aligned for {}", op, data, options.dtype);
  require(options.strides.empty() || options.strides.size() == shape.size(), "{}: strides {} do not fit shape {}", op,
          options.strides, shape);
  return options.strides.empty() ? layout.strides : options.strides;
}

using DlpackType = std::pair<DType, DLDataTypeCode>;
constexpr std::array<DlpackType, 8> dlpack_types{{{DType::f32, kDLFloat},
                                                  {DType::bf16, kDLBfloat},
                                                  {DType::f16, kDLFloat},
                                                  {DType::f64, kDLFloat},
                                                  {DType::i64, kDLInt},
                                                  {DType::i32, kDLInt},
                                                  {DType::u8, kDLUInt},
                                                  {DType::boolean, kDLBool}}};

DLDataType dlpack_dtype(DType dtype) {
  return {.code = static_cast<std::uint8_t>(std::ranges::find(dlpack_types, dtype, &DlpackType::first)->second),
          .bits = static_cast<std::uint8_t>(8 * size_of(dtype)),
          .lanes = 1};
}

DType find_dtype(const DLDataType& type) {
  for (const auto& [dtype, code] : dlpack_types) {
    if (type.code == code && type.bits == 8 * size_of(dtype) && type.lanes == 1) return dtype;
  }
  fail("from_dlpack: no dtype has type code {}, {} bits and {} lanes", type.code, type.bits, type.lanes);
}

Device find_device(const DLDevice& place) {
  if (place.device_type == kDLCPU || place.device_type == kDLCUDAHost) return {};
  for (const Device& device : devices()) {
    if (runtime::dlpack_type(device) == place.device_type && device.index() == place.device_id) return device;
  }
  fail("from_dlpack: no device here has DLPack type {} and index {}", int{place.device_type}, place.device_id);
}

template <class Managed>
std::shared_ptr<Managed> take_over(Managed* array) {
  require(array != nullptr, "from_dlpack: the array is null");
  return {array, [](Managed* owned) {
            if (owned->deleter != nullptr) owned->deleter(owned);
          }};
}

Tensor borrow_dlpack(const DLTensor& array, std::shared_ptr<void> owner, void* stream) {
  require(array.ndim >= 0 && array.ndim <= max_rank, "from_dlpack: rank {} is past the limit of {}", array.ndim,
          max_rank);
  return borrow_buffer(static_cast<const char*>(array.data) + array.byte_offset,
                       Shape(array.shape, array.shape + array.ndim),
                       [owner = std::move(owner)]() mutable { owner.reset(); },
                       {.dtype = find_dtype(array.dtype),
                        .strides = array.strides != nullptr ? Ints(array.strides, array.strides + array.ndim) : Ints{},
                        .device = find_device(array.device),
                        .stream = stream});
}

/// What a DLPack export points to.
struct Export {
  runtime::Loan loan;
  Shape shape;
  std::optional<DLManagedTensorVersioned> managed = {};
};

}  // namespace

Tensor from_buffer(const void* data, const Shape& shape, const BufferOptions& options) {
  const Ints strides = strides_of("from_buffer", data, shape, options);
  return runtime::copy_in(data, shape, strides, options.dtype, options.device, options.stream);
}

Tensor borrow_buffer(const void* data, const Shape& shape, std::function<void()> release,
                     const BufferOptions& options) {
  const Ints strides = strides_of("borrow_buffer", data, shape, options);
  require(release != nullptr, "borrow_buffer: it needs a function to call when the memory is free again");
  return runtime::borrow(data, shape, strides, options.dtype, options.device, options.stream, std::move(release));
}

void to_buffer(const Tensor& x, void* data, const BufferOptions& options) {
  const Ints strides = strides_of("to_buffer", data, x.shape(), options);
  for (int axis = 0; axis < x.rank(); ++axis) {
    require(strides[axis] != 0 || x.size(axis) == 1 || x.numel() == 0,
            "to_buffer: strides {} would put several elements of shape {} in one place", strides, x.shape());
  }
  runtime::copy_out(x.detach().to(options.dtype).to(options.device), data, strides, options.stream);
}

DLManagedTensorVersioned* to_dlpack(const Tensor& x, void* stream) {
  const int device_type = runtime::dlpack_type(x.device());
  require(device_type != 0, "to_dlpack: memory on {} has no plain addresses; move the tensor to the CPU", x.device());
  auto* const exported = new Export{.loan = runtime::lend(x, stream), .shape = x.shape()};
  exported->managed = DLManagedTensorVersioned{
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self->manager_ctx); },
      .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
      .dl_tensor = {.data = const_cast<void*>(exported->loan.data),
                    .device = {static_cast<DLDeviceType>(device_type), x.device().index()},
                    .ndim = x.rank(),
                    .dtype = dlpack_dtype(x.dtype()),
                    .shape = exported->shape.begin(),
                    .strides = exported->loan.strides.begin(),
                    .byte_offset = 0}};
  return &*exported->managed;
}

Tensor from_dlpack(DLManagedTensorVersioned* array, void* stream) {
  const auto owner = take_over(array);
  require(array->version.major == DLPACK_MAJOR_VERSION, "from_dlpack: the array has DLPack version {}, not {}",
          array->version.major, DLPACK_MAJOR_VERSION);
  return borrow_dlpack(array->dl_tensor, owner, stream);
}

Tensor from_dlpack(DLManagedTensor* array, void* stream) {
  const auto owner = take_over(array);
  return borrow_dlpack(array->dl_tensor, owner, stream);
}

}  // namespace volute
