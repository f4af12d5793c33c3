#include "io/atomic_file.hpp"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <random>

#include "core/fail.hpp"

namespace volute::io {
namespace {

namespace fs = std::filesystem;

/// The file that a path leads to, so that a symbolic link stays one.
std::string resolve_target(const std::string& path) {
  require(!fs::exists(path) || fs::is_regular_file(path), "it exists, and is not a regular file");
  // weakly_canonical stops at a link whose target is not there yet. A loop of links has made fs::exists throw.
  fs::path target = fs::absolute(path);
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  return fs::weakly_canonical(target);
}

}  // namespace

AtomicFile::AtomicFile(const std::string& path)
    : target_(resolve_target(path)),
      draft_(text("{}.{:08x}.partial", target_, std::random_device{}())),
      file_(draft_, O_WRONLY | O_CREAT | O_EXCL) {
  struct stat old{};
  if (::stat(target_.c_str(), &old) == 0) ::fchmod(file_.number(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void AtomicFile::write_at(std::uint64_t offset, std::string_view bytes) {
  constexpr std::size_t max_write = std::size_t{1} << 30;  // macOS refuses 2 GiB at once.
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(file_.number(), bytes.data(), std::min(bytes.size(), max_write), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    bytes.remove_prefix(checked(written));
    offset += written;
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::commit() {
  // The bytes reach the disk before the name does, so a power cut leaves the old file or the new one.
  checked(::fsync(file_.number()));
  checked(std::rename(draft_.c_str(), target_.c_str()));
  draft_.clear();
}

}  // namespace volute::io
