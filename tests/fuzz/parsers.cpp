// libFuzzer's entry points for the parser that VOLUTE_FUZZ names. `run` compiles the parsers' sources in, instrumented,
// and takes the rest from libvolute.
#include <volute/io/checkpoint.hpp>
#include <volute/nn/linear.hpp>
#include <volute/ops/creation.hpp>
#include <volute/optim/rules.hpp>
#include <volute/runtime.hpp>

#include "io/formats.hpp"
#include "runtime/disk_cache.hpp"
#include "runtime/record.hpp"
#include "support/scratch_folder.hpp"

namespace vl = volute;

// libvolute does not export these three. Copying the bytes here lets the sanitizer see how far they reach.
vl::Tensor vl::runtime::upload(const void* data, const Shape& shape, DType dtype, const Device& device) {
  const std::string bytes(static_cast<const char*>(data), shape.numel() * size_of(dtype));
  return tensor(bytes.data(), shape.numel(), dtype, shape, {.device = device});
}
std::int64_t vl::runtime::random_state() { return 0; }
void vl::runtime::set_random_state(std::int64_t /*state*/) {}

namespace {

const ScratchFolder scratch;
std::function<void(std::string_view)> parse;

vl::Tensor sample() { return vl::arange(6.0).reshape({2, 3}); }

// Each of these sets `parse`, and writes a valid file to start from.

void safetensors(const std::string& seed) {
  vl::save(seed, {{"a", sample()}, {"b", sample().to(vl::DType::boolean)}}, {{"key", "value"}});
  parse = [](std::string_view bytes) { vl::io::parse_safetensors(bytes, {}); };
}

void npy(const std::string& seed) {
  vl::save_npy(seed, sample());
  parse = [](std::string_view bytes) { static_cast<void>(vl::io::parse_npy(bytes, {})); };
}

void npz(const std::string& seed) {
  vl::save(seed + ".npz", {{"a", sample()}, {"b", sample()}});
  parse = [](std::string_view bytes) { vl::io::expect_no_pickle(bytes), vl::io::parse_npz(bytes, {}); };
}

void idx(const std::string& seed) {
  write_file(seed, std::string("\0\0\x0b\2\0\0\0\1\0\0\0\2", 12) + "data");
  parse = [](std::string_view bytes) { static_cast<void>(vl::io::parse_idx(bytes, {})); };
}

void checkpoint(const std::string& seed) {
  static vl::nn::Linear model(3, 2);
  static vl::optim::AdamW optimizer(model.parameters());
  static vl::Checkpoint parts;
  model(sample()).sum().backward();
  optimizer.step();
  parts.add("model", model).add("optimizer", optimizer).save(seed);
  parse = [](std::string_view bytes) {
    write_file(scratch / "checkpoint", std::string(bytes));
    parts.load(scratch / "checkpoint");
    optimizer.step();
  };
}

void cache(const std::string& seed) {
  vl::set_cache_directory(scratch.path());
  vl::runtime::store_cached("key", "data");
  static const std::string entry = std::filesystem::directory_iterator(scratch.path())->path();
  write_file(seed, read_file(entry));
  parse = [](std::string_view bytes) {
    write_file(entry, std::string(bytes));
    // The fuzzer learns checksums from comparisons, so it does make other valid entries.
    const std::optional<std::string> data = vl::runtime::load_cached("key");
    if (data && (*data != bytes.substr(bytes.find('\n') + 1) || vl::runtime::load_cached("other key"))) std::abort();
  };
}

}  // namespace

// The last argument is the corpus folder.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::map<std::string, void (*)(const std::string&)> targets{
      {"safetensors", safetensors}, {"npy", npy},    {"npz", npz}, {"idx", idx},
      {"checkpoint", checkpoint},   {"cache", cache}};
  const char* name = std::getenv("VOLUTE_FUZZ");
  const std::string corpus = (*argv)[*argc - 1];
  targets.at(name != nullptr ? name : "")(std::filesystem::is_directory(corpus) ? corpus + "/seed" : scratch / "seed");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    parse({data, size});
  } catch (const vl::Error&) {
    return 0;
  }
  return 0;
}
