// The IDX format of MNIST: two zero bytes, a type, a rank, the sizes and one array, all big-endian.
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

namespace volute::io {
namespace {

constexpr std::size_t field_bytes = 4;

struct Header {
  explicit Header(std::string_view bytes) {
    const std::uint64_t type = read_unsigned(bytes, 0, 3, true);
    require(type == 0x08 || type == 0x09 || (type >= 0x0b && type <= 0x0e), "it is not an IDX file");
    const Encoding::Kind kind = type >= 0x0d ? Encoding::floating : Encoding::signed_integer;
    encoding = {type == 0x08 ? Encoding::unsigned_integer : kind,
                type == 0x0e ? 8U : (type >= 0x0c ? 4U : (type == 0x0b ? 2U : 1U)), true};
    for (std::uint64_t rank = read_unsigned(bytes, 3, 1, true); rank > 0; --rank, size += field_bytes) {
      shape.push_back(static_cast<std::int64_t>(read_unsigned(bytes, size, field_bytes, true)));
    }
  }

  Encoding encoding;
  Shape shape;
  std::size_t size = field_bytes;
};

/// Stops at `limit` bytes. The result grows as they come, so a header that lies costs nothing.
std::string gunzip(std::string_view bytes, std::uint64_t limit) {
  constexpr std::size_t chunk = std::size_t{1} << 20;
  z_stream stream{};
  require(inflateInit2(&stream, MAX_WBITS + 16) == Z_OK, "zlib did not start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  std::string result;
  for (int status = Z_OK; status != Z_STREAM_END && stream.total_out < limit;) {
    result.resize(std::min<std::uint64_t>(stream.total_out + chunk, limit));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data() + stream.total_in));
    stream.avail_in = std::min<std::size_t>(bytes.size() - stream.total_in, chunk);
    stream.next_out = reinterpret_cast<Bytef*>(result.data() + stream.total_out);
    stream.avail_out = result.size() - stream.total_out;
    status = inflate(&stream, Z_NO_FLUSH);
    require(status == Z_OK || status == Z_STREAM_END, "its gzip data is damaged or cut short");
  }
  result.resize(stream.total_out);
  return result;
}

}  // namespace

Tensor parse_idx(std::string_view bytes, const Device& device) {
  const bool compressed = bytes.starts_with("\x1f\x8b");
  const Header header(compressed ? gunzip(bytes, field_bytes * (max_rank + 2)) : bytes);
  std::string inflated;
  if (compressed) bytes = inflated = gunzip(bytes, header.size + stored_size(header.shape, header.encoding) + 1);
  return decode(bytes.substr(header.size), header.encoding, header.shape, device);
}

}  // namespace volute::io
