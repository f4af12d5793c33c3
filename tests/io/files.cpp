#include <sys/resource.h>
#include <volute/io.hpp>
#include <volute/nn/linear.hpp>
#include <volute/ops.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>
#include <random>

#include "support/peer_python.hpp"
#include "support/scratch_folder.hpp"

namespace {

namespace vl = volute;
namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using vl::DType;
using vl::Tensor;

constexpr std::array dtypes{DType::f32, DType::bf16, DType::f16, DType::f64,
                            DType::i64, DType::i32,  DType::u8,  DType::boolean};

Tensor counting(DType dtype) { return vl::arange(24).reshape({2, 3, 4}).to(dtype); }

std::string bits(const Tensor& x) {
  std::string bytes(x.numel() * vl::size_of(x.dtype()), 0);
  x.read(bytes.data(), x.dtype());
  return bytes;
}

bool same(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() && bits(a) == bits(b);
}

bool same(const vl::TensorMap& a, const vl::TensorMap& b) {
  return std::ranges::equal(
      a, b, [](const auto& x, const auto& y) { return x.first == y.first && same(x.second, y.second); });
}

std::string with_length(const std::string& header, std::size_t width) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), width) + header;
}

std::string safetensors(const std::string& entries, std::size_t data_bytes) {
  return with_length("{" + entries + "}", 8) + std::string(data_bytes, 0);
}

std::string npy(const std::string& shape) {
  return std::string("\x93NUMPY\2", 8) + with_length("{'descr': '<f4', 'fortran_order': False, 'shape': " + shape, 4);
}

}  // namespace

TEST_CASE("files pass both ways between Volute, NumPy and PyTorch") {
  const ScratchFolder folder;
  vl::TensorMap ours;
  for (const DType dtype : dtypes) ours[std::to_string(static_cast<int>(dtype))] = counting(dtype).permute({2, 0, 1});
  vl::save(folder / "volute.safetensors", ours, {{"note", "naïve"}});
  CHECK_THROWS_WITH(vl::save(folder / "volute.npz", ours), ContainsSubstring("NumPy has no bf16"));
  ours.erase("1");
  vl::save(folder / "volute.npz", ours);
  vl::save_npy(folder / "volute.npy", vl::full({}, -2.5));
  run_peer_python({PEER_FILES_SCRIPT, folder.path()});

  vl::TensorMap expected{{"scalar", vl::full({}, -2.5)}, {"empty", vl::zeros({3, 0, 2})}};
  vl::TensorMap from_torch = expected;
  const std::map<std::string, DType> numpy_types{{"f2", DType::f16}, {"f4", DType::f32}, {"f8", DType::f64},
                                                 {"i1", DType::i32}, {"i2", DType::i32}, {"i4", DType::i32},
                                                 {"i8", DType::i64}, {"u1", DType::u8},  {"u2", DType::i32},
                                                 {"u4", DType::i64}, {"u8", DType::i64}, {"b1", DType::boolean}};
  for (const auto& [code, dtype] : numpy_types) {
    for (const std::string& name : {code + " little", code + " big", code + " fortran"}) {
      CAPTURE(name);
      CHECK(same(vl::load_npy(folder / (name + ".npy")), expected[name] = counting(dtype)));
    }
  }
  CHECK(same(vl::load(folder / "stored.npz"), expected));
  CHECK(same(vl::load(folder / "compressed.npz"), expected));
  CHECK(vl::load(folder / "zeros.npz").at("zeros").numel() == 1 << 24);
  for (const char* name : {"version 2.npy", "version 3.npy"})
    CHECK(same(vl::load_npy(folder / name), counting(DType::f32)));
  for (const char* name : {"plain.idx", "idx.gz"}) CHECK(same(vl::load_idx(folder / name), counting(DType::f32)));
  for (const char* name : {"nothing.npz", "nothing.safetensors"}) CHECK(vl::load(folder / name).empty());

  const std::array torch_names{"float32", "bfloat16", "float16", "float64", "int64", "int32", "uint8", "bool"};
  for (std::size_t i = 0; i < dtypes.size(); ++i) from_torch[torch_names[i]] = counting(dtypes[i]);
  from_torch["int8"] = from_torch["int16"] = counting(DType::i32);
  CHECK(same(vl::load(folder / "torch.safetensors"), from_torch));
  CHECK(vl::load_metadata(folder / "torch.safetensors") == vl::Metadata{{"format", "pt"}, {"näme", "a \"b\"\n"}});

  for (const char* name : {"zip.pt", "legacy.pt"}) {
    CHECK_THROWS_WITH(vl::load(folder / name), ContainsSubstring("pickle") && ContainsSubstring("save_file"));
    CHECK_THROWS_WITH(vl::load_metadata(folder / name), ContainsSubstring("pickle"));
    CHECK_THROWS_WITH(vl::Checkpoint().load(folder / name), ContainsSubstring("pickle"));
    CHECK_THROWS_WITH(vl::load_npy(folder / name), ContainsSubstring("pickle"));
  }
  for (const char* name : {"objects.npy", "complex.npy", "records.npy"}) {
    CHECK_THROWS_WITH(vl::load_npy(folder / name), ContainsSubstring("not plain real numbers"));
  }
  CHECK_THROWS_WITH(vl::load_npy(folder / "too large.npy"), ContainsSubstring("does not fit i64"));
  CHECK_THROWS_WITH(vl::load(folder / "float8.safetensors"), ContainsSubstring("F8_E4M3"));
  CHECK_THROWS_WITH(vl::load(folder / "complex.npy"), ContainsSubstring("load_npy"));
}

TEST_CASE("random tensors and views come back bit for bit") {
  const ScratchFolder folder;
  std::mt19937 random(1);
  vl::seed(1);
  for (int trial = 0; trial < 40; ++trial) {
    vl::TensorMap tensors;
    const bool for_numpy = trial % 2 == 0;
    for (int i = 0; i < 6; ++i) {
      vl::Shape shape = vl::Shape::filled(static_cast<int>(random() % 6), 0);
      for (std::int64_t& size : shape) size = static_cast<std::int64_t>(random() % 12 + 2) / 3;
      const DType dtype = dtypes[random() % dtypes.size()];
      Tensor x = vl::floor(vl::rand(shape) * 99).to(for_numpy && dtype == DType::bf16 ? DType::f16 : dtype);
      if (vl::is_floating(dtype)) x = vl::log(x - 3) / 7;  // With NaN and infinity.
      if (x.rank() > 1) x = vl::flip(x.transpose(0, -1), {0}).slice(1, 0, 9, 1 + random() % 2);
      if (random() % 3 == 0) x = x.unsqueeze(0).expand([&] { return shape = x.shape(), shape.insert(0, 2), shape; }());
      tensors[std::array{"", "a.b", "dir/x.npy", "\"q\"\n", "層", " \\"}[i]] = x;
    }
    CAPTURE(trial);
    const std::string path = folder / (for_numpy ? "x.npz" : "x.safetensors");
    vl::save(path, tensors);
    REQUIRE(same(vl::load(path), tensors));
  }
}

TEST_CASE("a damaged file loads, or is an error that names it") {
  const ScratchFolder folder;
  const std::string path = folder / "damaged";
  const vl::TensorMap tensors{{"a", counting(DType::f32)}, {"b", counting(DType::boolean)}};
  vl::nn::Linear layer(3, 2);
  vl::Checkpoint checkpoint;
  checkpoint.add("model", layer).save(folder / "checkpoint");
  vl::save(folder / "x.safetensors", tensors, {{"key", "value"}});
  vl::save(folder / "x.npz", tensors);
  vl::save_npy(folder / "x.npy", tensors.at("a"));
  write_file(folder / "x.idx", std::string("\0\0\x08\2\0\0\0\2\0\0\0\3", 12) + "abcdef");
  const std::map<std::string, std::function<void()>> readers{
      {"checkpoint", [&] { checkpoint.load(path); }},
      {"x.safetensors", [&] { static_cast<void>(vl::load(path)); }},
      {"x.npz", [&] { static_cast<void>(vl::load(path)); }},
      {"x.npy", [&] { bits(vl::load_npy(path)); }},
      {"x.idx", [&] { bits(vl::load_idx(path)); }}};
  std::mt19937 random(2);
  for (const auto& [name, read] : readers) {
    INFO(name);
    const std::string whole = read_file(folder / name);
    write_file(path, whole);
    REQUIRE_NOTHROW(read());
    for (std::size_t size = 0; size < whole.size(); ++size) {
      write_file(path, whole.substr(0, size));
      REQUIRE_THROWS_WITH(read(), ContainsSubstring(path));
    }
    for (int trial = 0; trial < 1000; ++trial) {
      std::string bytes = whole;
      for (int i = 0; i <= trial % 3; ++i) bytes[random() % bytes.size()] = "\0\x7f\xff-9{[,"[random() % 8];
      write_file(path, bytes);
      try {
        read();
      } catch (const vl::Error& error) {
        REQUIRE_THAT(error.what(), ContainsSubstring(path));
      }
    }
  }
}

TEST_CASE("what is past a limit, or not tensors at all, is refused with the reason and without taking memory") {
  const ScratchFolder folder;
  const std::string path = folder / "file";
  const auto holding = [&](const std::string& bytes) { return write_file(path, bytes), path; };
  const auto entry = [](const std::string& name, const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":"U8","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
  };
  vl::release_cached_memory({});
  vl::set_memory_limit({}, vl::memory_stats({}).used_bytes + (1 << 20));
  const std::map<std::string, std::string> files{
      {"past the limit of 100000000", std::string("\0\0\0\0\1\0\0\0{}", 10)},
      {"2^40", safetensors(entry("a", "4294967296,4294967296", "0,0"), 0)},
      {"8 axes", safetensors(entry("a", "1,1,1,1,1,1,1,1,1", "0,1"), 1)},
      {"the file holds 1", safetensors(entry("a", "1000000000", "0,1000000000"), 1)},
      {"'b' has the offsets", safetensors(entry("a", "2", "0,2") + "," + entry("b", "2", "1,3"), 3)},
      {"twice", safetensors(entry("a", "1", "0,1") + "," + entry("a", "1", "1,2"), 2)},
      {"malformed", safetensors(R"("a":)" + std::string(1'000'000, '['), 0)},
      {"git lfs pull", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"},
      {"neither", "<!DOCTYPE html>"},
      {"empty", ""}};
  for (const auto& file : files) CHECK_THROWS_WITH(vl::load(holding(file.second)), ContainsSubstring(file.first));
  CHECK_THROWS_WITH(vl::load_npy(holding(npy("(1000000000,)}"))), ContainsSubstring("needs 4000000000 bytes"));
  CHECK_THROWS_WITH(vl::load_npy(holding(npy("(-1,)}"))), ContainsSubstring("negative"));
  CHECK_THROWS_WITH(vl::load_npy(holding(npy(std::string(70'000, ' ')))), ContainsSubstring("limit of 65535"));
  CHECK_THROWS_WITH(vl::load_idx(holding(std::string("\0\0\x08\1\x7f\0\0\0", 8))), ContainsSubstring("needs"));
  CHECK_THROWS_WITH(vl::load(folder.path()), ContainsSubstring("not a regular file"));
  CHECK_THROWS_WITH(vl::load(folder / "absent"), ContainsSubstring("absent: No such file"));
  CHECK_THROWS_AS(vl::load_npy(holding(npy("(1000000,)}") + std::string(4'000'000, 0))), vl::OutOfMemory);
  vl::set_memory_limit({}, SIZE_MAX);

  std::string entries = entry("0", "", "0,1");
  for (int i = 1; i < 100'000; ++i) entries += "," + entry(std::to_string(i), "0", "1,1");
  CHECK(vl::load(holding(safetensors(entries, 1))).size() == 100'000);
}

TEST_CASE("a save that fails half way leaves the old file, and nothing else") {
  for (const char* name : {"x.safetensors", "x.npz"}) {
    const ScratchFolder folder;
    const vl::TensorMap old{{"a", counting(DType::f32)}};
    vl::save(folder / name, old);
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{1 << 20, limit.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    std::string reason;
    try {
      vl::save(folder / name, {{"a", vl::ones({1 << 20})}});
    } catch (const vl::Error& error) {
      reason = error.what();
    }
    setrlimit(RLIMIT_FSIZE, &limit);
    CHECK_THAT(reason, ContainsSubstring(name) && ContainsSubstring("too large"));
    CHECK_THROWS_WITH(vl::save(folder / name, {{"a", Tensor()}}), ContainsSubstring("undefined"));
    CHECK(same(vl::load(folder / name), old));
    CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
  }
}

TEST_CASE("saving keeps a link and the file's permissions") {
  const ScratchFolder folder;
  write_file(folder / "target", "old");
  fs::permissions(folder / "target", fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("target", folder / "link");
  vl::save_bytes(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "target") == "new");
  CHECK(fs::status(folder / "target").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("saving follows links to a file that is not there yet, and refuses a loop of them") {
  const ScratchFolder folder;
  fs::create_symlink("target", folder / "inner");
  fs::create_symlink("inner", folder / "link");
  vl::save_bytes(folder / "link", "new");
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(read_file(folder / "target") == "new");

  fs::create_symlink("loop", folder / "loop");
  CHECK_THROWS_WITH(vl::save_bytes(folder / "loop", "new"), ContainsSubstring("symbolic links"));
}

TEST_CASE("a checkpoint returns metadata whose key begins like its own") {
  const ScratchFolder folder;
  const vl::Metadata metadata{{"volute_checkpoint_step", "3"}};
  vl::Checkpoint().save(folder / "checkpoint", metadata);
  CHECK(vl::Checkpoint().load(folder / "checkpoint") == metadata);
}

TEST_CASE("a checkpoint restores every part and the random state, or changes nothing") {
  const ScratchFolder folder;
  const std::string path = folder / "checkpoint";
  vl::nn::Linear first(3, 2);
  vl::nn::Linear second(2, 2);
  vl::Checkpoint().add("a", first).add("b", second).save(path, {{"epoch", "3"}});
  const Tensor next = vl::rand({4});

  vl::nn::Linear restored(3, 2);
  vl::nn::Linear misfit(5, 5);
  const vl::TensorMap before = restored.state_dict();
  CHECK_THROWS_WITH(vl::Checkpoint().add("a", restored).add("b", misfit).load(path), ContainsSubstring("part: b"));
  CHECK_THROWS_WITH(vl::Checkpoint().add("a", restored).add("c", second).load(path), ContainsSubstring("no part 'c'"));
  CHECK(same(restored.state_dict(), before));
  CHECK(vl::Checkpoint().add("a", restored).load(path) == vl::Metadata{{"epoch", "3"}});
  CHECK(same(restored.state_dict(), first.state_dict()));
  CHECK(same(vl::rand({4}), next));

  vl::save(path, before);
  CHECK_THROWS_WITH(vl::Checkpoint().load(path), ContainsSubstring("not a checkpoint"));
}
