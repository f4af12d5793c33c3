// JPEG and PNG files. These are in the optional library volute::image.
#pragma once

#include <volute/data/augment.hpp>
#include <volute/data/dataset.hpp>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace volute::data {

struct ImageOptions {
  int channels = 3;  ///< 3 for RGB, or 1 for grey. Alpha is dropped.
  Framing framing = {};
};

/// Reads a picture as u8 [C, H, W], turned upright as its EXIF data says. Of a JPEG it decodes only the part that
/// the framing needs, and of a random part only the resolution. Errors name the file.
VOLUTE_API Tensor load_image(const std::string& path, const ImageOptions& options = {}, Random random = {});

/// Picture files and their classes.
struct ImageList {
  struct File {
    std::string path;
    std::int64_t label;  ///< A place in `classes`.
  };

  std::vector<std::string> classes;
  std::vector<File> files;
  std::vector<std::string> unsupported;  ///< Pictures in other formats, such as WebP, which are left out.
};

/// Lists the pictures in and under each subfolder, in order of name. Hidden files and other strays are skipped. The
/// classes are the subfolders that hold pictures, unless they are given, as they should be for a validation set.
[[nodiscard]] VOLUTE_API ImageList list_images(const std::string& folder, const std::vector<std::string>& classes = {});

/// Samples with an "image", u8 [C, H, W], and an i64 "label".
class VOLUTE_API ImageFolder : public Dataset {
 public:
  explicit ImageFolder(ImageList list, const ImageOptions& options = {}) : list_(std::move(list)), options_(options) {}
  explicit ImageFolder(const std::string& folder, const ImageOptions& options = {})
      : ImageFolder(list_images(folder), options) {}

  [[nodiscard]] const ImageList& list() const { return list_; }
  [[nodiscard]] std::int64_t size() const override { return static_cast<std::int64_t>(list_.files.size()); }
  [[nodiscard]] TensorMap get(std::int64_t index, Random& random) const override;

 private:
  ImageList list_;
  ImageOptions options_;
};

/// The bytes of a PNG file that shows u8 [C, H, W] with 1 or 3 channels.
[[nodiscard]] VOLUTE_API std::string encode_png(const Tensor& picture);

}  // namespace volute::data
