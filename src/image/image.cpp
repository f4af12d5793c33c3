// Reading a picture of either format.
#include <fmt/format.h>

#include <utility>

#include "image/codecs.hpp"
#include "io/file.hpp"

namespace volute::data {
namespace {

/// EXIF's orientation, from 1 to 8. Like a viewer, this takes a picture with damaged EXIF data as it is stored.
std::uint64_t orientation_of(std::string_view exif) {
  constexpr std::uint64_t orientation_tag = 0x112;
  constexpr std::size_t entry_bytes = 12;
  const auto field = [&](std::size_t offset, std::size_t width) {
    return offset + width <= exif.size() ? io::read_unsigned(exif, offset, width, exif.starts_with("MM")) : 0;
  };
  const std::size_t directory = field(4, 4);
  for (std::size_t i = 0; i < field(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * entry_bytes;
    if (field(entry, 2) == orientation_tag) return field(entry + 8, 2) <= 8 ? field(entry + 8, 2) : 1;
  }
  return 1;
}

void mirror(Stretch& stretch, std::int64_t size) {
  stretch.start = static_cast<double>(size) - stretch.start - stretch.length;
  stretch.reversed = !stretch.reversed;
}

}  // namespace

Window stored_window(const Framing& framing, std::int64_t height, std::int64_t width, std::string_view exif,
                     Random& random) {
  if (height * width > max_pixels) {
    throw Error(fmt::format("its {} by {} pixels are past the limit of {}", width, height, max_pixels));
  }
  const std::uint64_t orientation = orientation_of(exif);
  const bool transposed = orientation >= 5;
  Window window = choose_window(framing, transposed ? width : height, transposed ? height : width, random);
  if (transposed) window = {window.columns, window.rows, true, window.exact};
  if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) mirror(window.rows, height);
  if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) mirror(window.columns, width);
  return window;
}

void rgb_to_grey(std::uint8_t* pixels, std::int64_t count) {
  const std::uint8_t* rgb = pixels;
  for (std::int64_t i = 0; i < count; ++i, rgb += 3)
    pixels[i] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
}

Tensor decode_image(std::string_view bytes, const ImageOptions& options, Random& random) {
  if (options.channels != 1 && options.channels != 3) {
    throw Error(fmt::format("pictures are read with 1 or 3 channels, not {}", options.channels));
  }
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes, options, random);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes, options, random);
  throw Error("it is neither a JPEG nor a PNG picture");
}

Tensor load_image(const std::string& path, const ImageOptions& options, Random random) {
  return io::parse_file("load_image", path, [&](auto bytes) { return decode_image(bytes, options, random); });
}

}  // namespace volute::data
