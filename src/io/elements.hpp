// Arrays as file formats store them.
#pragma once

#include <volute/tensor.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace volute::io {

/// How one element is stored. The kinds are NumPy's letters where it has one.
struct Encoding {
  enum Kind : char { boolean = 'b', signed_integer = 'i', unsigned_integer = 'u', floating = 'f', bfloat = 'E' };

  Kind kind;
  std::size_t bytes;
  bool big_endian = false;

  friend bool operator==(const Encoding&, const Encoding&) = default;
};

Encoding encoding_of(DType dtype);
/// The dtype that is laid out like this in native byte order, if there is one.
std::optional<DType> exact_dtype(const Encoding& encoding);

/// The bytes that an array takes. Throws if its shape, which may come from a file, is negative or past the limit.
std::uint64_t stored_size(const Shape& shape, const Encoding& encoding);

/// The row-major array in `bytes`, which must hold just that. Integers with no dtype of their own are widened.
Tensor decode(std::string_view bytes, const Encoding& encoding, const Shape& shape, const Device& device);
/// The values in row-major order, in a buffer that the caller can use again.
std::string_view encode(const Tensor& tensor, std::string& buffer);

}  // namespace volute::io
