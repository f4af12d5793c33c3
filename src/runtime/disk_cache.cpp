#include "runtime/disk_cache.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <vector>

#include "core/fail.hpp"
#include "core/hash.hpp"

namespace volute {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t most_bytes = std::uintmax_t{1} << 30;
constexpr std::string_view extension = ".volute-cache";

fs::path default_directory() {
  if (const char* path = std::getenv("VOLUTE_CACHE_DIR")) return path;
  if (const char* path = std::getenv("XDG_CACHE_HOME"); path != nullptr && *path == '/')
    return fs::path(path) / "volute";
  if (const char* path = std::getenv("HOME"); path != nullptr && *path == '/') return fs::path(path) / ".cache/volute";
  return {};
}

std::mutex directory_mutex;

fs::path& directory() {
  static fs::path& path = *new fs::path(default_directory());
  return path;
}

// Empty if there is no cache.
fs::path file_for(std::string_view key) {
  const std::scoped_lock lock(directory_mutex);
  return directory().empty() ? fs::path() : directory() / text("{:016x}{}", Hash().add_each(key).value(), extension);
}

// A file holds this line and then the data, so that damage or another key's data shows.
std::string checksum(std::string_view key, std::string_view data) {
  return text("{:016x}\n", Hash().add_each(data).add_each(key).value());
}

// Removes the oldest entries past the bound.
void prune(const fs::path& folder) {
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == extension) files.emplace_back(entry.last_write_time(), entry.path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t bytes = 0;
  for (const auto& [time, path] : files) {
    bytes += std::max<std::uintmax_t>(fs::file_size(path), 16384);
    if (bytes > most_bytes) fs::remove(path);
  }
}

}  // namespace

void set_cache_directory(const std::string& path) {
  const std::scoped_lock lock(directory_mutex);
  directory() = path;
}

std::optional<std::string> runtime::load_cached(std::string_view key) {
  const fs::path path = file_for(key);
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  const std::size_t header = checksum({}, {}).size();
  if (error || size < header || size > most_bytes) return std::nullopt;
  std::string contents(size, 0);
  std::ifstream(path, std::ios::binary).read(contents.data(), static_cast<std::streamsize>(size));
  std::string data = contents.substr(header);
  return contents.starts_with(checksum(key, data)) ? std::optional(std::move(data)) : std::nullopt;
}

void runtime::store_cached(std::string_view key, std::string_view data) try {
  const fs::path path = file_for(key);
  if (path.empty()) return;
  // Entries are code that will run, so nobody else may write them.
  if (fs::create_directories(path.parent_path())) fs::permissions(path.parent_path(), fs::perms::owner_all);
  const fs::path draft = path.parent_path() / text("draft-{:x}{}", std::random_device()(), extension);
  std::ofstream(draft, std::ios::binary) << checksum(key, data) << data;
  fs::rename(draft, path);
  static std::atomic<unsigned> stores = 0;
  if (stores++ % 4096 == 0) prune(path.parent_path());
} catch (const fs::filesystem_error& error) {
  log_line(LogLevel::debug, "the disk cache was not written: {}", error.what());
}

}  // namespace volute
