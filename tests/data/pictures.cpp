// Picture files, against Pillow's reading of them, and the augmentations.
#include <volute/image.hpp>
#include <volute/io/files.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>
#include <volute/ops/join.hpp>
#include <volute/ops/random.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <filesystem>
#include <set>

#include "support/peer_python.hpp"
#include "support/scratch_folder.hpp"

namespace {

namespace fs = std::filesystem;
using namespace volute;
using Catch::Matchers::ContainsSubstring;

fs::path pictures() {
  static const ScratchFolder folder;
  if (fs::is_empty(folder.path())) run_peer_python({MAKE_PICTURES, folder.path()});
  return folder.path();
}

Tensor difference(const Tensor& a, const Tensor& b) {
  REQUIRE(a.shape() == b.shape());
  return abs(a.to(DType::f32) - b.to(DType::f32));
}

float distance(const Tensor& a, const Tensor& b) { return difference(a, b).max().item<float>(); }

TEST_CASE("Pictures of every kind are read and resized as Pillow does") {
  for (const fs::path& path : fs::directory_iterator(pictures() / "good")) {
    CAPTURE(path);
    const TensorMap expected = load(pictures() / "expected" / (path.filename() += ".npz"));
    CHECK(distance(data::load_image(path), expected.at("rgb")) == 0);
    CHECK(distance(data::load_image(path, {.framing = {.size = 28, .centre = 0.875}}), expected.at("central")) == 0);
    // A JPEG's own brightness differs from that of its colours where these were clipped.
    CHECK(difference(data::load_image(path, {.channels = 1}), expected.at("grey")).mean().item<float>() < 0.25);
  }
}

TEST_CASE("Decoding a random part gives what framing the whole picture gives") {
  for (const fs::path& path : fs::directory_iterator(pictures() / "good")) {
    const Tensor whole = data::load_image(path);
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      CAPTURE(path, seed);
      const data::Framing framing{.size = {48, 64}, .min_area = 0.08, .flip = 0.5};
      data::Random random{seed};
      const Tensor part = data::load_image(path, {.framing = framing}, random);
      const Tensor errors = difference(part, data::frame(whole, framing, random));
      // Only a large JPEG is decoded at a lower resolution.
      const bool shrinks = whole.size(2) > 2 * 64;
      CHECK((shrinks ? errors.mean() : errors.max()).item<float>() <= (shrinks ? 2 : 1));
    }
  }
}

TEST_CASE("A broken file is named, whichever part of it is asked for") {
  for (const fs::path& path : fs::directory_iterator(pictures() / "broken")) {
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      CHECK_THROWS_WITH(data::load_image(path, {.framing = {.size = 32, .min_area = 0.08}}, {seed}),
                        ContainsSubstring(path));
    }
  }
}

TEST_CASE("A folder's classes are its subfolders with pictures, and strays are skipped") {
  const ScratchFolder scratch;
  const fs::path root = scratch.path();
  const Tensor picture = randint(0, 256, {3, 5, 7}).to(DType::u8);
  for (const char* name : {"猫/b.PNG", "dog/2020/a.png", "dog/b.JPEG", "dog/.DS_Store", "dog/._b.JPEG", "dog/Thumbs.db",
                           "dog/c.webp", "__MACOSX/dog/b.png", ".cache/a.png", "notes/read.txt", "cover.png"}) {
    fs::create_directories((root / name).parent_path());
    save_bytes(root / name, data::encode_png(picture));
  }
  const data::ImageFolder folder(root);
  CHECK(folder.list().classes == std::vector<std::string>{"dog", "猫"});
  CHECK(folder.list().unsupported == std::vector<std::string>{root / "dog/c.webp"});
  REQUIRE(folder.size() == 3);
  data::Random random;
  const TensorMap last = folder.get(2, random);
  CHECK(last.at("label").item<int>() == 1);
  CHECK(distance(last.at("image"), picture) == 0);

  CHECK(data::list_images(root, {"猫", "fox", "dog"}).files[0].label == 2);
  CHECK_THROWS_WITH(data::list_images(root, {"dog"}), ContainsSubstring("'猫' is not one of the classes"));
  CHECK_THROWS_WITH(data::list_images(root / "notes"), ContainsSubstring("a subfolder of JPEG or PNG files"));
}

TEST_CASE("Framing flips, and shifts in black") {
  const Tensor picture = arange(1, 26).to(DType::u8).reshape({1, 5, 5});
  data::Random random;
  CHECK(distance(data::frame(picture, {.flip = 1}, random), flip(picture, 2)) == 0);
  std::set<int> centres;
  for (int trial = 0; trial < 100; ++trial) {
    const Tensor moved = data::frame(picture, {.shift = 1}, random);
    const int centre = moved[0][2][2].item<int>();
    centres.insert(centre);
    CHECK((moved.min().item<int>() == 0) == (centre != 13));
  }
  CHECK(centres == std::set{7, 8, 9, 12, 13, 14, 17, 18, 19});
  CHECK_THROWS_WITH(data::frame(picture, {.size = 0}, random), ContainsSubstring("positive"));
}

TEST_CASE("Normalising scales bytes, and treats each channel apart") {
  const Tensor pixel = tensor({0, 51, 255}).to(DType::u8).reshape({3, 1, 1});
  const Tensor result = data::normalize(pixel, {.mean = {0.5F, 0.1F, 0}, .deviation = {0.25F}});
  CHECK(distance(result.flatten(), tensor({-2.0F, 0.4F, 4.0F})) < 1e-6);
}

TEST_CASE("Mixup blends inputs and labels alike, by a beta variate") {
  constexpr int trials = 1000;
  constexpr double alpha = 0.4;
  const Tensor one_hots = tensor({1.0F, 0.0F, 0.0F, 1.0F}).reshape({2, 2});
  data::Random random;
  double variance = 0;
  float worst = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const data::Mixed mixed = data::mixup(one_hots, arange(2), 2, alpha, random);
    worst = std::max(worst, distance(mixed.inputs, mixed.targets));
    variance += std::pow(mixed.inputs[0][0].item<double>() - 0.5, 2) / trials;
  }
  CHECK(worst == 0);
  CHECK(std::abs(variance - 1 / (4 * (2 * alpha + 1))) < 0.01);
}

}  // namespace
