#include "runtime/plugin.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#ifdef __ELF__
#include <link.h>
#endif

#include "core/fail.hpp"

namespace volute::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prefix = "libvolute-";

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  const char* variable = std::getenv("VOLUTE_BACKEND_PATH");
  std::istringstream list(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.push_back(fs::absolute(folder));
  }
  Dl_info library{};
  if (dladdr(&prefix, &library) != 0) folders.push_back(fs::weakly_canonical(library.dli_fname).parent_path());
  return folders;
}

// dlopen maps whatever the headers describe, and the process dies when it touches a part that the file lacks.
void expect_whole_file([[maybe_unused]] const std::string& path) {
#ifdef __ELF__
  std::ifstream file(path, std::ios::binary);
  ElfW(Ehdr) header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (!std::string_view(reinterpret_cast<char*>(header.e_ident), SELFMAG).starts_with(ELFMAG)) return;
  const std::uint64_t size = file.seekg(0, std::ios::end).tellg();
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  ElfW(Phdr) segment{};
  for (int i = 0; i < header.e_phnum && file.read(reinterpret_cast<char*>(&segment), sizeof segment); ++i) {
    require(segment.p_offset + segment.p_filesz <= size, "{}: the file is cut short, at {} bytes", path, size);
  }
#endif
}

}  // namespace

std::map<std::string, std::string> find_plugins() {
  std::map<std::string, std::string> paths;
  for (const fs::path& folder : plugin_folders()) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      const std::string stem = entry.path().stem();
      if (stem.starts_with(prefix) && entry.path().extension() == ".so") {
        paths.try_emplace(stem.substr(prefix.size()), entry.path());
      }
    }
  }
  return paths;
}

const vl_backend& open_plugin(const std::string& name, const std::string& path) {
  expect_whole_file(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("{}", dlerror());
  const auto entry = reinterpret_cast<decltype(&volute_backend)>(dlsym(library, "volute_backend"));
  const vl_backend* table = entry != nullptr ? entry() : nullptr;
  if (table == nullptr) fail("it does not export volute_backend()");
  check_table(*table);
  require(table->name == name, "it calls itself \"{}\", and its file says \"{}\"", table->name, name);
  return *table;
}

void check_table(const vl_backend& table) {
  require(table.abi_version == VL_ABI_VERSION, "the backend has ABI version {}, and this library has version {}",
          table.abi_version, VL_ABI_VERSION);
  require(
      table.name && table.last_error && table.start && table.open && table.algorithms && table.prepare && table.run &&
          table.destroy_kernel,
      "the backend's table lacks one of name, last_error, start, open, algorithms, prepare, run and destroy_kernel");
}

}  // namespace volute::runtime
