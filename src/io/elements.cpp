#include "io/elements.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "runtime/record.hpp"

namespace volute::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::int64_t max_elements = std::int64_t{1} << 40;

constexpr std::array<std::pair<DType, Encoding>, 8> encodings{{
    {DType::f32, {Encoding::floating, 4}},
    {DType::bf16, {Encoding::bfloat, 2}},
    {DType::f16, {Encoding::floating, 2}},
    {DType::f64, {Encoding::floating, 8}},
    {DType::i64, {Encoding::signed_integer, 8}},
    {DType::i32, {Encoding::signed_integer, 4}},
    {DType::u8, {Encoding::unsigned_integer, 1}},
    {DType::boolean, {Encoding::boolean, 1}},
}};

template <std::size_t Width>
std::string swap_bytes(std::string_view bytes) {
  std::string swapped(bytes);
  for (auto element = swapped.begin(); element != swapped.end(); element += Width)
    std::reverse(element, element + Width);
  return swapped;
}

template <class From, class To>
Tensor widen(std::string_view bytes, const Shape& shape, const Device& device) {
  std::vector<To> values(bytes.size() / sizeof(From));
  for (std::size_t i = 0; i < values.size(); ++i) {
    From value;
    std::memcpy(&value, bytes.data() + i * sizeof(From), sizeof(From));
    if (!std::in_range<To>(value)) fail("the value {} does not fit {}", value, dtype_of<To>);
    values[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): these are numbers.
  }
  return runtime::upload(values.data(), shape, dtype_of<To>, device);
}

Tensor decode_native(std::string_view bytes, const Encoding& encoding, const Shape& shape, const Device& device) {
  if (encoding.kind == Encoding::boolean && encoding.bytes == 1) {
    // Kernels rely on a bool being 0 or 1.
    std::vector<std::uint8_t> values(bytes.size());
    std::ranges::transform(bytes, values.begin(), [](char byte) { return byte != 0; });
    return runtime::upload(values.data(), shape, DType::boolean, device);
  }
  if (const std::optional<DType> dtype = exact_dtype(encoding)) {
    return runtime::upload(bytes.data(), shape, *dtype, device);
  }
  if (encoding.kind == Encoding::signed_integer) {
    if (encoding.bytes == 1) return widen<std::int8_t, std::int32_t>(bytes, shape, device);
    if (encoding.bytes == 2) return widen<std::int16_t, std::int32_t>(bytes, shape, device);
  } else if (encoding.kind == Encoding::unsigned_integer) {
    if (encoding.bytes == 2) return widen<std::uint16_t, std::int32_t>(bytes, shape, device);
    if (encoding.bytes == 4) return widen<std::uint32_t, std::int64_t>(bytes, shape, device);
    if (encoding.bytes == 8) return widen<std::uint64_t, std::int64_t>(bytes, shape, device);
  }
  fail("elements of type {}{} have no dtype; save them as float32 or int64", char{encoding.kind}, encoding.bytes);
}

}  // namespace

Encoding encoding_of(DType dtype) {
  return std::ranges::find(encodings, dtype, &std::pair<DType, Encoding>::first)->second;
}

std::optional<DType> exact_dtype(const Encoding& encoding) {
  for (const auto& [dtype, known] : encodings) {
    if (known.kind == encoding.kind && known.bytes == encoding.bytes) return dtype;
  }
  return std::nullopt;
}

std::uint64_t stored_size(const Shape& shape, const Encoding& encoding) {
  std::int64_t room = max_elements;
  for (const std::int64_t size : shape) {
    require(size >= 0 && size <= room, "the shape {} is negative, or past the limit of 2^40 elements", shape);
    room /= std::max<std::int64_t>(size, 1);
  }
  return shape.numel() * encoding.bytes;
}

Tensor decode(std::string_view bytes, const Encoding& encoding, const Shape& shape, const Device& device) {
  const std::uint64_t size = stored_size(shape, encoding);
  require(bytes.size() == size, "the shape {} needs {} bytes, and there are {}", shape, size, bytes.size());
  if (encoding.big_endian) {
    if (encoding.bytes == 2) return decode_native(swap_bytes<2>(bytes), encoding, shape, device);
    if (encoding.bytes == 4) return decode_native(swap_bytes<4>(bytes), encoding, shape, device);
    if (encoding.bytes == 8) return decode_native(swap_bytes<8>(bytes), encoding, shape, device);
  }
  return decode_native(bytes, encoding, shape, device);
}

std::string_view encode(const Tensor& tensor, std::string& buffer) {
  const std::size_t size = tensor.numel() * size_of(tensor.dtype());
  if (buffer.size() < size) buffer.assign(size, '\0');
  tensor.read(buffer.data(), tensor.dtype());
  return {buffer.data(), size};
}

}  // namespace volute::io
