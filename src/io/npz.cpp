// NumPy's .npz format: a zip archive of .npy files.
#include <miniz.h>

#include <exception>
#include <memory>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

namespace volute::io {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr std::uint64_t max_deflate_ratio = 1032;

struct Zip : mz_zip_archive {
  Zip() : mz_zip_archive{} {}
  Zip(const Zip&) = delete;
  Zip& operator=(const Zip&) = delete;
  ~Zip() { mz_zip_end(this); }

  void check(mz_bool succeeded) {
    if (write_failure) std::rethrow_exception(write_failure);
    if (succeeded == MZ_FALSE) fail("zip archive: {}", mz_zip_get_error_string(mz_zip_get_last_error(this)));
  }

  AtomicFile* output = nullptr;
  std::exception_ptr write_failure;
};

std::size_t write_to_output(void* opaque, mz_uint64 offset, const void* data, std::size_t size) {
  Zip& zip = *static_cast<Zip*>(opaque);
  try {
    zip.output->write_at(offset, {static_cast<const char*>(data), size});
    return size;
  } catch (const Error&) {
    zip.write_failure = std::current_exception();
    return 0;
  }
}

std::string member_name(Zip& zip, mz_uint index) {
  std::string name(mz_zip_reader_get_filename(&zip, index, nullptr, 0), '\0');
  zip.check(mz_zip_reader_get_filename(&zip, index, name.data(), name.size()) != 0);
  name.pop_back();
  return name;
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

TensorMap parse_npz(std::string_view bytes, const Device& device) {
  Zip zip;
  zip.check(mz_zip_reader_init_mem(&zip, bytes.data(), bytes.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY));
  // Members may overlap, or lie about their size. Together they get no more room than the file can inflate to.
  std::uint64_t room = bytes.size() * max_deflate_ratio;
  TensorMap tensors;
  for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip); ++index) {
    std::string name = member_name(zip, index);
    mz_zip_archive_file_stat member;
    zip.check(mz_zip_reader_file_stat(&zip, index, &member));
    if (member.m_is_directory != MZ_FALSE) continue;
    const std::uint64_t size = member.m_uncomp_size;
    require(size <= room && member.m_comp_size != 0, "'{:.80}' claims {} bytes, which the file cannot hold", name,
            size);
    room -= size;

    const auto contents = std::make_unique_for_overwrite<char[]>(size);
    zip.check(mz_zip_reader_extract_to_mem(&zip, index, contents.get(), size, 0));
    const Tensor tensor = on_file("member", name, [&] { return parse_npy({contents.get(), size}, device); });
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    require(tensors.emplace(name, tensor).second, "'{:.80}' is listed twice", name);
  }
  return tensors;
}

void write_npz(AtomicFile& file, const TensorMap& tensors) {
  Zip zip;
  zip.output = &file;
  zip.m_pIO_opaque = &zip;
  zip.m_pWrite = write_to_output;
  zip.check(mz_zip_writer_init(&zip, 0));
  std::string buffer;
  for (const auto& [name, tensor] : tensors) {
    require(!name.contains('\0'), "the name {:?} holds a zero byte", name);
    const std::string contents = npy_header(tensor).append(encode(tensor, buffer));
    const std::string member = name + std::string(suffix);
    zip.check(mz_zip_writer_add_mem(&zip, member.c_str(), contents.data(), contents.size(), MZ_NO_COMPRESSION));
  }
  zip.check(mz_zip_writer_finalize_archive(&zip));
}

}  // namespace volute::io
