// Tensors in files. A path may be a std::filesystem::path too, and every error names the file.
#pragma once

#include <volute/tensor.hpp>

#include <map>
#include <string>
#include <string_view>

namespace volute {

/// Text that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// Writes safetensors, or NumPy's archive if the path ends in ".npz". If it fails, an older file there survives.
VOLUTE_API void save(const std::string& path, const TensorMap& tensors, const Metadata& metadata = {});
/// Reads safetensors or NumPy's archive, whatever the file is called.
[[nodiscard]] VOLUTE_API TensorMap load(const std::string& path, const Device& device = {});
/// Reads only the metadata of such a file. An archive has none.
[[nodiscard]] VOLUTE_API Metadata load_metadata(const std::string& path);

/// Writes one tensor as NumPy's .npy, which has no bf16. If it fails, an older file there survives.
VOLUTE_API void save_npy(const std::string& path, const Tensor& tensor);
/// Reads NumPy's .npy.
[[nodiscard]] VOLUTE_API Tensor load_npy(const std::string& path, const Device& device = {});

/// Reads an IDX file, as MNIST comes in, with or without gzip.
[[nodiscard]] VOLUTE_API Tensor load_idx(const std::string& path, const Device& device = {});

/// Writes any bytes, such as a log or a report. If it fails, an older file there survives.
VOLUTE_API void save_bytes(const std::string& path, std::string_view bytes);

}  // namespace volute
