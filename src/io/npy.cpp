// NumPy's .npy format: a magic string, a Python dictionary, and one array.
#include <algorithm>
#include <charconv>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

namespace volute::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t length_offset = magic.size() + 2;  // After two bytes of version.
constexpr std::size_t max_header_bytes = 65'535;
constexpr std::size_t alignment = 64;

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The dictionary's text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t place = header.find(key);
  require(place != std::string_view::npos, "its header lacks '{}'", key);
  return without_leading(header.substr(place + key.size()), "'\": ");
}

/// Takes a number off the front of `text`.
std::int64_t take_number(std::string_view& text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc{}, "its header has {:.20?} where a size was expected", text);
  text = {end, text.end()};
  return number;
}

/// From such as `<f4'`.
Encoding parse_encoding(std::string_view descr) {
  require(descr.size() > 2 && std::string_view("biuf").contains(descr[1]),
          "its elements are {:.12?}, not plain real numbers; objects, strings and records cannot be tensors",
          descr.substr(0, descr.find_first_of("'\"")));
  std::string_view width = descr.substr(2);
  const std::int64_t bytes = take_number(width);
  require(bytes > 0 && bytes <= 16, "its elements are {} bytes wide", bytes);
  return {static_cast<Encoding::Kind>(descr[1]), static_cast<std::size_t>(bytes), descr[0] == '>'};
}

/// From such as `(2, 3)`. Python 2 wrote an L after each size.
Shape parse_shape(std::string_view tuple) {
  Shape shape;
  for (tuple = without_leading(tuple, "( "); !tuple.starts_with(')'); tuple = without_leading(tuple, "L, ")) {
    shape.push_back(take_number(tuple));
  }
  return shape;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Tensor parse_npy(std::string_view bytes, const Device& device) {
  require(is_npy(bytes), "it is not a .npy array");
  const std::uint64_t version = read_unsigned(bytes, magic.size(), 1, false);
  require(version >= 1 && version <= 3, "its format version is {}, and only 1 to 3 are known", version);
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  const std::uint64_t length = read_unsigned(bytes, length_offset, length_bytes, false);
  bytes.remove_prefix(length_offset + length_bytes);
  require(length <= max_header_bytes, "its header of {} bytes is past the limit of {}", length, max_header_bytes);
  require(length <= bytes.size(), "the file ends within its header of {} bytes", length);

  const std::string_view header = bytes.substr(0, length);
  const Encoding encoding = parse_encoding(value_of(header, "descr"));
  Shape shape = parse_shape(value_of(header, "shape"));
  if (!value_of(header, "fortran_order").starts_with("True")) {
    return decode(bytes.substr(length), encoding, shape, device);
  }
  std::ranges::reverse(shape);
  Ints reversed_axes;
  for (int axis = shape.size() - 1; axis >= 0; --axis) reversed_axes.push_back(axis);
  return decode(bytes.substr(length), encoding, shape, device).permute(reversed_axes);
}

std::string npy_header(const Tensor& tensor) {
  require(tensor.dtype() != DType::bf16, "NumPy has no bf16; convert the tensor to f32, or save it as safetensors");
  const Encoding encoding = encoding_of(tensor.dtype());
  std::string sizes;
  for (const std::int64_t size : tensor.shape()) sizes += text("{}, ", size);
  std::string header = text("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            encoding.bytes == 1 ? '|' : '<', char{encoding.kind}, encoding.bytes, sizes);
  header.append(-(length_offset + 2 + header.size() + 1) % alignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic) + version_and_length + header;
}

}  // namespace volute::io
