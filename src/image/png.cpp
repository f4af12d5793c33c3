#include <png.h>

#include <memory>
#include <string>

#include "image/codecs.hpp"

namespace volute::data {
namespace {

struct Decoder {
  explicit Decoder(std::string_view bytes) : unread(bytes) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, &unread, [](png_structp codec, png_bytep data, std::size_t size) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(codec));
      if (size > rest.size()) throw Error("the file ends early");
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(data), size));
    });
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }

  [[nodiscard]] std::string_view exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    png_get_eXIf_1(png, info, &size, &data);
    return {reinterpret_cast<const char*>(data), size};
  }

  std::string_view unread;
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, png_const_charp message) { throw Error(message); },
      [](png_structp, png_const_charp /*warning*/) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

Tensor decode_png(std::string_view bytes, const ImageOptions& options, Random& random) {
  Decoder decoder(bytes);
  png_structp png = decoder.png;
  png_read_info(png, decoder.info);
  const std::int64_t height = png_get_image_height(png, decoder.info);
  const std::int64_t width = png_get_image_width(png, decoder.info);
  const Window window = stored_window(options.framing, height, width, decoder.exif(), random);

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  if (options.channels == 3) png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  const std::size_t row_bytes = png_get_rowbytes(png, decoder.info);
  const auto pixels = std::make_unique_for_overwrite<std::uint8_t[]>(height * row_bytes);
  for (std::int64_t row = 0; row < passes * height; ++row)
    png_read_row(png, &pixels[row % height * row_bytes], nullptr);
  if (png_get_channels(png, decoder.info) != options.channels) rgb_to_grey(pixels.get(), height * width);
  return resample({pixels.get(), height, width, options.channels}, window);
}

std::string encode_png(const Tensor& picture) {
  if (picture.dtype() != DType::u8 || picture.rank() != 3 || (picture.size(0) != 1 && picture.size(0) != 3)) {
    throw Error("encode_png: expected u8 [C, H, W] with 1 or 3 channels, got " +
                std::string(to_string(picture.dtype())) + ' ' + to_string(picture.shape()));
  }
  const auto pixels = picture.permute({1, 2, 0}).to_vector<std::uint8_t>();
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = picture.size(1);
  image.width = picture.size(2);
  image.format = picture.size(0) == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0) {
    throw Error(std::string("encode_png: ") + image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace volute::data
