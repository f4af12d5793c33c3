// What the codecs share. Their C libraries report errors through callbacks, from which these throw.
#pragma once

#include <volute/image.hpp>

#include <cstdint>
#include <string_view>

#include "data/resample.hpp"

namespace volute::data {

Tensor decode_jpeg(std::string_view bytes, const ImageOptions& options, Random& random);
Tensor decode_png(std::string_view bytes, const ImageOptions& options, Random& random);
/// Either of them, by what the bytes begin with.
VOLUTE_API Tensor decode_image(std::string_view bytes, const ImageOptions& options, Random& random);

/// Frames the picture as its EXIF data (which may be empty) shows it, and gives that part of the stored one.
/// Refuses a picture past the limit.
Window stored_window(const Framing& framing, std::int64_t height, std::int64_t width, std::string_view exif,
                     Random& random);
/// Turns RGB pixels grey, in place.
void rgb_to_grey(std::uint8_t* pixels, std::int64_t count);

}  // namespace volute::data
