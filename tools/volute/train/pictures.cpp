#include "train/pictures.hpp"

#include <fmt/format.h>
#include <volute/io/files.hpp>
#include <volute/ops/creation.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <initializer_list>
#include <utility>

#include "resources.hpp"

namespace volute::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t max_classes = 100'000;

/// The first of these that the folder holds, or an empty path.
fs::path first_of(const fs::path& folder, std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (fs::exists(folder / name)) return folder / name;
  }
  return {};
}

fs::path find_idx(const fs::path& folder, const std::string& stem, int rank) {
  const std::string name = fmt::format("{}-idx{}-ubyte", stem, rank);
  return first_of(folder, {name + ".gz", name, fmt::format("{}.idx{}-ubyte", stem, rank)});
}

Pictures read_idx(const fs::path& folder, const std::string& part) {
  const auto read = [&](const std::string& stem, int rank) {
    const fs::path path = find_idx(folder, stem, rank);
    if (path.empty()) throw Error(fmt::format("{} lacks {}-idx{}-ubyte", folder.native(), stem, rank));
    Tensor array = load_idx(path);
    if (array.rank() != rank || array.numel() == 0 ||
        (rank == 3 ? array.dtype() != DType::u8 : is_floating(array.dtype()))) {
      throw Error(fmt::format("{}: expected bytes with {} axes, got {} {}", path.native(), rank,
                              to_string(array.dtype()), to_string(array.shape())));
    }
    return array;
  };
  Pictures pictures;
  pictures.pixels = read(part + "-images", 3).unsqueeze(1);
  pictures.labels = read(part + "-labels", 1).to_vector<std::int64_t>();
  if (pictures.pixels.size(0) != pictures.size()) {
    throw Error(fmt::format("{}: '{}' has {} pictures and {} labels", folder.native(), part, pictures.pixels.size(0),
                            pictures.size()));
  }
  return pictures;
}

Collection open_idx(const fs::path& folder) {
  Collection all{{}, read_idx(folder, "train"), read_idx(folder, "t10k"), {}};
  const fs::path names = first_of(folder, {"classes.txt"});
  if (!names.empty()) all.classes = read_class_names(names);
  const std::int64_t limit = names.empty() ? max_classes : std::ssize(all.classes);
  for (const Pictures* part : {&all.train, &all.test}) {
    for (const std::int64_t label : part->labels) {
      if (label < 0 || label >= limit) {
        throw Error(fmt::format("{}: the label {} is not one of {} classes", folder.native(), label, limit));
      }
      while (std::ssize(all.classes) <= label) all.classes.push_back(std::to_string(all.classes.size()));
    }
  }
  return all;
}

void add(Pictures& pictures, const data::ImageList::File& file) {
  pictures.paths.push_back(file.path);
  pictures.labels.push_back(file.label);
}

/// The same files are held out whatever the job's seed, so that jobs can be compared.
void hold_out(const data::ImageList& list, double share, Collection& all) {
  std::vector<std::int64_t> counts(list.classes.size());
  for (const auto& file : list.files) ++counts[file.label];
  for (std::int64_t& count : counts) {
    count = std::min<std::int64_t>(count - 1, std::max<std::int64_t>(1, std::llround(share * count)));
  }
  for (const std::int64_t index : data::Random().permutation(std::ssize(list.files))) {
    const auto& file = list.files[index];
    add(counts[file.label]-- > 0 ? all.test : all.train, file);
  }
}

Collection open_folders(const fs::path& folder, double holdout) {
  const fs::path train = first_of(folder, {"train", "Train", "training"});
  const fs::path test = first_of(folder, {"val", "Val", "valid", "validation", "test", "Test", "testing"});
  // "train" is a class like any other if it holds no folders of its own.
  const bool split =
      fs::is_directory(train) && std::ranges::any_of(fs::directory_iterator(train), [](const auto& entry) {
        return entry.is_directory() && !entry.path().filename().native().starts_with('.');
      });
  const data::ImageList list = data::list_images(split ? train : folder);
  Collection all{list.classes, {}, {}, list.unsupported};
  if (split && !test.empty()) {
    const data::ImageList others = data::list_images(test, list.classes);
    for (const auto& file : list.files) add(all.train, file);
    for (const auto& file : others.files) add(all.test, file);
    all.unsupported.insert(all.unsupported.end(), others.unsupported.begin(), others.unsupported.end());
  } else {
    hold_out(list, holdout, all);
  }
  return all;
}

}  // namespace

Tensor Pictures::picture(std::int64_t index, const data::ImageOptions& how, data::Random random) const {
  return paths.empty() ? data::frame(pixels[index], how.framing, random) : data::load_image(paths[index], how, random);
}

TensorMap Pictures::get(std::int64_t index, data::Random& random) const {
  return {{"image", picture(index, options, random)},
          {"label", tensor(&labels[index], 1, DType::i64, {})},
          {"index", tensor(&index, 1, DType::i64, {})}};
}

std::string Pictures::name(std::int64_t index) const {
  return paths.empty() ? fmt::format("picture {}", index) : fs::path(paths[index]).filename().native();
}

std::uint64_t Pictures::fingerprint() const {
  std::uint64_t digest = 0;
  for (std::int64_t index = 0; index < size(); ++index) {
    digest = data::Random{digest, static_cast<std::uint64_t>(labels[index])}.bits();
    for (const unsigned char letter : name(index)) digest = data::Random{digest, letter}.bits();
  }
  return digest;
}

Collection open_collection(const std::string& folder, double holdout) {
  Collection all = find_idx(folder, "train-images", 3).empty() ? open_folders(folder, holdout) : open_idx(folder);
  if (all.classes.size() < 2) throw Error(folder + " has only one class, and a classifier needs two");
  if (all.test.size() == 0) throw Error(folder + " has too few pictures to keep any for testing");
  return all;
}

}  // namespace volute::cli
