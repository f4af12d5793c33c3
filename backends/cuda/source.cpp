#include "source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "embedded.hpp"

namespace volute::cuda {
namespace {

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(fmt::format("NVRTC: {}", nvrtcGetErrorString(result)));
}

// What a translation unit's machine code depends on, beside its own text: the compiler, and the files that it names.
std::string toolchain(const std::string& text) {
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  std::string sources = text;
  std::vector<EmbeddedFile> unnamed(embedded_files().begin(), embedded_files().end());
  const auto take = [&](const EmbeddedFile& file) {
    const bool named = sources.contains(fmt::format("\"{}\"", file.path));
    if (named) sources += file.text;
    return named;
  };
  while (std::erase_if(unnamed, take) != 0) {
  }
  return fmt::format("nvrtc {}.{} {:x}", major, minor, std::hash<std::string>{}(sources));
}

std::string run_nvrtc(const std::string& text, int architecture) {
  std::vector<const char*> paths;
  std::vector<const char*> texts;
  for (const EmbeddedFile& file : embedded_files()) {
    paths.push_back(file.path);
    texts.push_back(file.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, text.c_str(), "kernel.cu", std::ssize(paths), texts.data(), paths.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);

  const std::string target = fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
  const std::array options{target.c_str(), "--std=c++20",        "--device-as-default-execution-space",
                           "--minimal",    "--disable-warnings", "--no-source-include",
                           "--no-cache"};
  std::size_t size = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(nvrtcGetProgramLog(program, log.data()));
    throw std::runtime_error(fmt::format("NVRTC: {}", log.c_str()));
  }
  check(nvrtcGetCUBINSize(program, &size));
  std::string code(size, '\0');
  check(nvrtcGetCUBIN(program, code.data()));
  return code;
}

}  // namespace

const char* type_name(vl_dtype dtype) {
  return std::array{"f32", "bf16", "f16", "f64", "i64", "i32", "u8", "bool"}[dtype];
}

Source::Source(std::string file) : file_(std::move(file)) {}

Source& Source::constant(std::string_view name, std::int64_t value) {
  return code(fmt::format("constexpr int {} = {};", name, value));
}

Source& Source::constants(std::string_view name, std::span<const std::int64_t> values) {
  return code(fmt::format("constexpr int {}[] = {{{}}};", name, fmt::join(values, ", ")));
}

Source& Source::type(std::string_view name, vl_dtype dtype) {
  return code(fmt::format("using {} = {};", name, type_name(dtype)));
}

Source& Source::code(std::string_view text) {
  definitions_.append(text) += '\n';
  return *this;
}

std::string Source::text() const {
  return fmt::format("#include \"device/common.cuh\"\n{}#include \"{}\"\n", definitions_, file_);
}

std::string compile(const std::string& text, int architecture, const vl_host* host) {
  if (host == nullptr) return run_nvrtc(text, architecture);
  const std::string key = fmt::format("{} sm_{}\n{}", toolchain(text), architecture, text);
  std::string code;
  const auto found = [](void* result, const void* data, std::size_t bytes) {
    static_cast<std::string*>(result)->assign(static_cast<const char*>(data), bytes);
  };
  host->cache_load(key.c_str(), found, &code);
  if (code.empty()) {
    code = run_nvrtc(text, architecture);
    host->cache_store(key.c_str(), code.data(), code.size());
  }
  return code;
}

}  // namespace volute::cuda
