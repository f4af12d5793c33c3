// Saving and loading: which format a file gets, and what to say of one that cannot be read.
#include <volute/io/files.hpp>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

namespace volute {
namespace {

[[noreturn]] void refuse_format(std::string_view bytes) {
  if (io::is_npy(bytes)) fail("it is a single .npy array; read it with load_npy");
  fail("it is neither a safetensors file nor a .npz archive");
}

}  // namespace

void io::expect_no_pickle(std::string_view bytes) {
  // torch.save writes a bare pickle of protocol 2 to 5, or a zip archive whose first member is one.
  constexpr std::size_t name_length_offset = 26;
  constexpr std::size_t name_offset = 30;
  const bool bare = bytes.starts_with('\x80') && bytes.size() > 1 && bytes[1] >= 2 && bytes[1] <= 5;
  const bool zipped = is_zip(bytes) && bytes.size() > name_offset &&
                      bytes.substr(name_offset, read_unsigned(bytes, name_length_offset, 2, false)).ends_with(".pkl");
  require(is_safetensors(bytes) || !(bare || zipped),
          "it is a Python pickle, as torch.save writes, and only Python can read it. Convert it there: "
          "safetensors.torch.save_file(torch.load(PATH, weights_only=True), 'model.safetensors')");
}

void save(const std::string& path, const TensorMap& tensors, const Metadata& metadata) {
  io::replace_file("save", path, [&](io::AtomicFile& file) {
    for (const auto& [name, tensor] : tensors) require(tensor.defined(), "the tensor '{}' is undefined", name);
    require(!path.ends_with(".npy"), "a .npy file holds one array; write it with save_npy");
    if (path.ends_with(".npz")) {
      require(metadata.empty(), "a .npz archive has no place for metadata");
      io::write_npz(file, tensors);
    } else {
      io::write_safetensors(file, tensors, metadata);
    }
  });
}

TensorMap load(const std::string& path, const Device& device) {
  return io::parse_file("load", path, [&](std::string_view bytes) {
    io::expect_no_pickle(bytes);
    if (io::is_safetensors(bytes)) return io::parse_safetensors(bytes, device);
    if (io::is_zip(bytes)) return io::parse_npz(bytes, device);
    refuse_format(bytes);
  });
}

Metadata load_metadata(const std::string& path) {
  return io::parse_file("load_metadata", path, [](std::string_view bytes) {
    io::expect_no_pickle(bytes);
    if (io::is_safetensors(bytes)) return io::parse_safetensors_metadata(bytes);
    if (io::is_zip(bytes)) return Metadata{};
    refuse_format(bytes);
  });
}

void save_npy(const std::string& path, const Tensor& tensor) {
  io::replace_file("save_npy", path, [&](io::AtomicFile& file) {
    std::string buffer;
    file.append(io::npy_header(tensor));
    file.append(io::encode(tensor, buffer));
  });
}

Tensor load_npy(const std::string& path, const Device& device) {
  return io::parse_file("load_npy", path, [&](std::string_view bytes) {
    io::expect_no_pickle(bytes);
    require(!io::is_zip(bytes) && !io::is_safetensors(bytes), "it holds tensors by name; read it with load");
    return io::parse_npy(bytes, device);
  });
}

Tensor load_idx(const std::string& path, const Device& device) {
  return io::parse_file("load_idx", path, [&](std::string_view bytes) { return io::parse_idx(bytes, device); });
}

void save_bytes(const std::string& path, std::string_view bytes) {
  io::replace_file("save_bytes", path, [&](io::AtomicFile& file) { file.append(bytes); });
}

}  // namespace volute
