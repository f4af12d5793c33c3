// Replacing a file whole or not at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/file.hpp"

namespace volute::io {

/// Collects bytes in a draft, PATH.<random>.partial, which commit() renames. Without that the draft is removed.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes) { write_at(size_, bytes); }
  void write_at(std::uint64_t offset, std::string_view bytes);
  void commit();

 private:
  std::string target_;
  std::string draft_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

/// Replaces a file by what `write` puts in an AtomicFile.
template <class Write>
void replace_file(std::string_view op, const std::string& path, const Write& write) {
  on_file(op, path, [&] {
    AtomicFile file(path);
    write(file);
    file.commit();
  });
}

}  // namespace volute::io
