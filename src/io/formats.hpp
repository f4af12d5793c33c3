// The file formats. Parsers take untrusted bytes, and throw Error at anything amiss.
#pragma once

#include <volute/io/files.hpp>

#include <string>
#include <string_view>

#include "io/atomic_file.hpp"

namespace volute::io {

bool is_safetensors(std::string_view bytes);
TensorMap parse_safetensors(std::string_view bytes, const Device& device);
Metadata parse_safetensors_metadata(std::string_view bytes);
void write_safetensors(AtomicFile& file, const TensorMap& tensors, const Metadata& metadata);

bool is_npy(std::string_view bytes);
Tensor parse_npy(std::string_view bytes, const Device& device);
/// What precedes the tensor's values.
std::string npy_header(const Tensor& tensor);

Tensor parse_idx(std::string_view bytes, const Device& device);

bool is_zip(std::string_view bytes);
TensorMap parse_npz(std::string_view bytes, const Device& device);
void write_npz(AtomicFile& file, const TensorMap& tensors);

/// Tells the owner of a .pt file what to do with it.
void expect_no_pickle(std::string_view bytes);

}  // namespace volute::io
