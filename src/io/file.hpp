// Reading whole files, and naming them in errors. It is inline, as libvolute-image shares it.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <volute/error.hpp>

#include <cerrno>
#include <cstdint>
#include <new>
#include <string>
#include <string_view>
#include <system_error>

namespace volute::io {

/// Runs `work`, and puts the op and the file in front of any error that it throws.
template <class Work>
auto on_file(std::string_view op, const std::string& path, const Work& work) {
  const auto message = [&](const char* reason) { return std::string(op) + ": " + path + ": " + reason; };
  try {
    return work();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(message(error.what()));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(message("out of host memory"));
  } catch (const std::exception& error) {
    throw Error(message(error.what()));
  }
}

/// Passes on a system call's result, or throws the reason why it failed.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw Error(std::generic_category().message(errno));
  return result;
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number_(checked(::open(path.c_str(), flags | O_CLOEXEC, 0666))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

class MappedFile {
 public:
  explicit MappedFile(const std::string& path) {
    const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would otherwise wait for a writer.
    struct stat status{};
    checked(::fstat(file.number(), &status));
    if (!S_ISREG(status.st_mode)) throw Error("it is not a regular file");
    if (status.st_size == 0) throw Error("the file is empty");
    size_ = static_cast<std::size_t>(status.st_size);
    data_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number(), 0);
    if (data_ == MAP_FAILED) checked(-1);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { ::munmap(data_, size_); }

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_;
  std::size_t size_;
};

/// Calls `parse` with a file's bytes.
template <class Parse>
auto parse_file(std::string_view op, const std::string& path, const Parse& parse) {
  return on_file(op, path, [&] {
    const MappedFile file(path);
    if (file.bytes().starts_with("version https://git-lfs")) {
      throw Error("it is a Git LFS pointer, not the data; run `git lfs pull` in its repository, or download the file");
    }
    return parse(file.bytes());
  });
}

/// The unsigned integer of up to 8 bytes that lies at an offset.
inline std::uint64_t read_unsigned(std::string_view bytes, std::size_t offset, std::size_t width, bool big_endian) {
  if (offset > bytes.size() || width > bytes.size() - offset) throw Error("the file ends within its header");
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < width; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : width - 1 - i)]);
  }
  return value;
}

}  // namespace volute::io
