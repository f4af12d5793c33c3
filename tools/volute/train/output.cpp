#include "train/output.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <volute/error.hpp>

#include <cerrno>
#include <filesystem>

namespace volute::cli {

namespace fs = std::filesystem;

OutputClaim::OutputClaim(const std::string& folder, bool resume) {
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure || ::access(folder.c_str(), W_OK) != 0) {
    throw Error("cannot write to " + folder + ": " + (failure ? failure.message() : "permission denied"));
  }
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  // Some network file systems have no locks, which is no reason to stop.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("another job is writing to " + folder);
  }
  const bool resumable = fs::exists(folder + checkpoint_file);
  if (resumable && !resume) throw Error(folder + " holds an earlier job; add --resume, or choose another --out");
  for (const char* const name : {model_file, metrics_file, report_file}) {
    if (!resumable && fs::exists(folder + name)) throw Error(folder + name + " exists; choose another --out");
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string target = '/' + entry.path().stem().stem().native();
    const bool ours =
        target == checkpoint_file || target == model_file || target == metrics_file || target == report_file;
    if (ours && entry.path().extension() == ".partial") fs::remove(entry);
  }
}

OutputClaim::~OutputClaim() { ::close(descriptor_); }

}  // namespace volute::cli
