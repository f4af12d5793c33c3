#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include "image/codecs.hpp"

// It needs <cstdio> before it.
#include <jpeglib.h>
// Then the message codes.
#include <jerror.h>

namespace volute::data {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;
constexpr std::string_view end_marker = "\xff\xd9";
constexpr int max_scans = 500;  // Each goes over the whole picture, and real files have about ten.

[[noreturn]] void throw_error(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw Error(message.data());
}

/// Cameras write many harmless oddities. These warnings alone mean that pixels are lost.
void check_warning(j_common_ptr codec, int /*level*/) {
  const int code = codec->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
    throw_error(codec);
  }
}

void count_scans(j_common_ptr codec) {
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > max_scans) throw Error("it has over 500 scans");
}

struct Decoder : jpeg_decompress_struct {
  Decoder() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = throw_error;
    errors.emit_message = check_warning;
    jpeg_create_decompress(this);
    monitor.progress_monitor = count_scans;
    progress = &monitor;
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(this); }

  [[nodiscard]] std::string_view exif() const {
    constexpr std::string_view signature("Exif\0\0", 6);
    for (const auto* marker = marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view contents(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (contents.starts_with(signature)) return contents.substr(signature.size());
    }
    return {};
  }

  void read_row(JSAMPROW row) {
    if (jpeg_read_scanlines(this, &row, 1) != 1) throw Error("its rows end early");
  }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

/// By how much the decoder may shrink the picture. That blurs a little, enough to reorder a model's close guesses.
unsigned reduction_for(const Window& window) {
  if (window.exact) return 1;
  const double spare = std::min(window.rows.length / window.rows.count, window.columns.length / window.columns.count);
  unsigned reduction = 1;
  while (reduction < 8 && 2 * reduction <= spare) reduction *= 2;
  return reduction;
}

/// Shrinks a stretch with the picture, and gives the first pixel that its filter reads and their number. Two more on
/// each side keep the interpolation of colours as it is in the whole picture.
std::pair<JDIMENSION, JDIMENSION> shrink(Stretch& stretch, unsigned reduction, double size) {
  stretch.start /= reduction;
  stretch.length /= reduction;
  const double reach = std::max(stretch.length / stretch.count, 1.0) + 2;
  const double first = std::clamp(std::floor(stretch.start - reach), 0.0, size - 1);
  return {first, std::clamp(std::ceil(stretch.start + stretch.length + reach), first + 1, size) - first};
}

/// In place. The inks are stored inverted, as Photoshop began to.
void cmyk_to_rgb(std::uint8_t* pixels, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const int white = pixels[4 * i + 3];
    for (int channel = 0; channel < 3; ++channel)
      pixels[3 * i + channel] = (pixels[4 * i + channel] * white + 127) / 255;
  }
}

}  // namespace

Tensor decode_jpeg(std::string_view bytes, const ImageOptions& options, Random& random) {
  Decoder jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, exif_marker, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  Window window = stored_window(options.framing, jpeg.image_height, jpeg.image_width, jpeg.exif(), random);
  const bool inks = jpeg.num_components == 4;
  const unsigned reduction = reduction_for(window);
  jpeg.out_color_space = inks ? JCS_CMYK : (options.channels == 1 ? JCS_GRAYSCALE : JCS_RGB);
  jpeg.scale_num = 1;
  jpeg.scale_denom = reduction;
  jpeg_start_decompress(&jpeg);

  const auto [top, height] = shrink(window.rows, reduction, jpeg.output_height);
  auto [left, width] = shrink(window.columns, reduction, jpeg.output_width);
  jpeg_crop_scanline(&jpeg, &left, &width);  // It widens the part to whole blocks.
  jpeg_skip_scanlines(&jpeg, top);
  window.rows.start -= top;
  window.columns.start -= left;

  const std::int64_t row_bytes = std::int64_t{width} * jpeg.output_components;
  const auto pixels = std::make_unique_for_overwrite<std::uint8_t[]>(height * row_bytes);
  for (JDIMENSION y = 0; y < height; ++y) jpeg.read_row(&pixels[y * row_bytes]);
  // A file that was cut short must fail at once, and not in some later epoch whose crop reaches the cut.
  if (!bytes.ends_with(end_marker) && jpeg.output_scanline < jpeg.output_height) {
    jpeg_skip_scanlines(&jpeg, jpeg.output_height - jpeg.output_scanline - 1);
    jpeg.read_row(std::vector<std::uint8_t>(row_bytes).data());
  }
  if (inks) cmyk_to_rgb(pixels.get(), std::int64_t{height} * width);
  if (inks && options.channels == 1) rgb_to_grey(pixels.get(), std::int64_t{height} * width);
  return resample({pixels.get(), height, width, options.channels}, window);
}

}  // namespace volute::data
