#include "resources.hpp"

#include <volute/error.hpp>

#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace volute::cli {

std::string shared_file(const std::string& name) {
  std::array<char, 4096> program{"/proc/self/exe"};
#ifdef __APPLE__
  std::uint32_t size = program.size();
  _NSGetExecutablePath(program.data(), &size);
#endif
  return std::filesystem::canonical(program.data()).parent_path().parent_path() / "share" / "volute" / name;
}

std::vector<std::string> read_class_names(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> names;
  std::size_t blank_line = 0;
  std::string line;
  for (std::size_t number = 1; std::getline(file, line); ++number) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    line.erase(0, line.find_first_not_of(" \t"));
    if (line.find_first_of(std::string{'\0', '\r'}) != std::string::npos) {
      throw Error(path + ": expected UTF-8 text with one name on each line");
    }
    if (line.empty()) {
      blank_line = number;
      continue;
    }
    // A blank line may stand for a class, or for nothing, and a wrong guess would shift every name after it.
    if (blank_line != 0) throw Error(path + ": line " + std::to_string(blank_line) + " is blank");
    names.push_back(line);
  }
  if (names.empty()) throw Error(path + ": it cannot be read, or holds no class names");
  return names;
}

}  // namespace volute::cli
