// A folder of pictures for each class.
#include <volute/image.hpp>
#include <volute/ops/creation.hpp>

#include <algorithm>
#include <array>
#include <filesystem>

#include "io/file.hpp"

namespace volute::data {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 5> supported{".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
constexpr std::array<std::string_view, 9> unsupported{".avif", ".bmp", ".gif",  ".heic", ".pgm",
                                                      ".ppm",  ".tif", ".tiff", ".webp"};

/// In order of name, without what operating systems and archivers leave behind.
std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir") entries.push_back(entry);
  }
  std::ranges::sort(entries, {}, [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

void collect(const fs::path& folder, std::int64_t label, ImageList& list) {
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    std::string extension = entry.path().extension();
    for (char& letter : extension) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    if (entry.is_directory()) {
      collect(entry.path(), label, list);
    } else if (std::ranges::contains(supported, extension)) {
      list.files.push_back({entry.path(), label});
    } else if (std::ranges::contains(unsupported, extension)) {
      list.unsupported.push_back(entry.path());
    }
  }
}

}  // namespace

ImageList list_images(const std::string& folder, const std::vector<std::string>& classes) {
  return io::on_file("list_images", folder, [&] {
    if (!fs::is_directory(folder)) throw Error("there is no such folder");
    ImageList list{classes, {}, {}};
    for (const fs::directory_entry& entry : visible_entries(folder)) {
      if (!entry.is_directory()) continue;
      const std::string name = entry.path().filename();
      const std::int64_t label = std::ranges::find(list.classes, name) - list.classes.begin();
      const std::size_t before = list.files.size();
      collect(entry.path(), label, list);
      if (list.files.size() == before || label < std::ssize(list.classes)) continue;
      if (!classes.empty()) throw Error("its folder '" + name + "' is not one of the classes");
      list.classes.push_back(name);
    }
    if (list.files.empty()) throw Error("expected a subfolder of JPEG or PNG files for each class, and found none");
    return list;
  });
}

TensorMap ImageFolder::get(std::int64_t index, Random& random) const {
  if (index < 0 || index >= size()) throw Error("ImageFolder: there is no sample " + std::to_string(index));
  const ImageList::File& file = list_.files[index];
  return {{"image", load_image(file.path, options_, Random{random.bits()})},
          {"label", tensor(&file.label, 1, DType::i64, {})}};
}

}  // namespace volute::data
