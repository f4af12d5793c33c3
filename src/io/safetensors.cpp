// The safetensors format: the length of a JSON header, the header, and the arrays that it lists.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "io/elements.hpp"
#include "io/formats.hpp"

namespace volute::io {
namespace {

using Json = nlohmann::json;

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t max_header_bytes = 100'000'000;  // The format's own limit.
constexpr std::string_view metadata_key = "__metadata__";

using NamedEncoding = std::pair<std::string_view, Encoding>;
constexpr std::array<NamedEncoding, 13> type_names{{
    {"F64", {Encoding::floating, 8}},
    {"F32", {Encoding::floating, 4}},
    {"F16", {Encoding::floating, 2}},
    {"BF16", {Encoding::bfloat, 2}},
    {"I64", {Encoding::signed_integer, 8}},
    {"I32", {Encoding::signed_integer, 4}},
    {"I16", {Encoding::signed_integer, 2}},
    {"I8", {Encoding::signed_integer, 1}},
    {"U64", {Encoding::unsigned_integer, 8}},
    {"U32", {Encoding::unsigned_integer, 4}},
    {"U16", {Encoding::unsigned_integer, 2}},
    {"U8", {Encoding::unsigned_integer, 1}},
    {"BOOL", {Encoding::boolean, 1}},
}};

struct Entry {
  std::string name;
  std::optional<Encoding> encoding = {};
  std::optional<Shape> shape = {};
  Ints offsets = {};
};

/// Takes the header from the JSON parser's events. No document is built, so a hostile header stops at its first fault.
class Header final : public nlohmann::json_sax<Json> {
 public:
  explicit Header(std::string_view bytes) {
    const std::uint64_t length = read_unsigned(bytes, 0, length_bytes, false);
    bytes.remove_prefix(length_bytes);
    require(length <= max_header_bytes, "its header of {} bytes is past the limit of {}", length, max_header_bytes);
    require(length <= bytes.size(), "the file ends within its header of {} bytes", length);
    require(Json::sax_parse(bytes.substr(0, length), this), "its header is malformed, at or after '{:.80}'", name_);
    data = bytes.substr(length);
  }

  bool start_object(std::size_t /*size*/) override {
    if (++depth_ == in_entry && name_ != metadata_key) entries.push_back({.name = name_});
    return depth_ <= in_entry && list_ == nullptr;
  }
  bool end_object() override { return --depth_ >= 0; }
  bool key(std::string& key) override {
    (depth_ == in_entry ? field_ : name_) = std::move(key);
    return true;
  }
  bool string(std::string& value) override {
    if (depth_ == in_entry && name_ == metadata_key) return metadata.emplace(field_, std::move(value)).second;
    if (!at_field("dtype")) return false;
    const auto* const type = std::ranges::find(type_names, value, &NamedEncoding::first);
    require(type != type_names.end(), "'{:.80}' has the type {:.20}, which has no dtype; save it as F32", name_, value);
    entries.back().encoding = type->second;
    return true;
  }
  bool start_array(std::size_t /*size*/) override {
    if (at_field("shape")) return (list_ = &entries.back().shape.emplace()) != nullptr;
    if (at_field("data_offsets")) return (list_ = &entries.back().offsets) != nullptr;
    return false;
  }
  bool end_array() override { return std::exchange(list_, nullptr) != nullptr; }
  bool number_unsigned(std::uint64_t value) override {
    if (list_ == nullptr || !std::in_range<std::int64_t>(value)) return false;
    list_->push_back(static_cast<std::int64_t>(value));
    return true;
  }
  bool null() override { return depth_ < in_entry && name_ == metadata_key; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(std::int64_t /*value*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*why*/) override {
    return false;
  }

  std::vector<Entry> entries;
  Metadata metadata;
  std::string_view data;

 private:
  static constexpr int in_entry = 2;

  [[nodiscard]] bool at_field(std::string_view field) const {
    return depth_ == in_entry && list_ == nullptr && name_ != metadata_key && field_ == field;
  }

  int depth_ = 0;
  std::string name_;
  std::string field_;
  Ints* list_ = nullptr;
};

/// Sorts the entries by place. They must cover the data once, so that no file loads as more than it holds.
void check_places(std::vector<Entry>& entries, std::uint64_t data_size) {
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.offsets[0], entry.offsets[1]); });
  std::uint64_t end = 0;
  for (const Entry& entry : entries) {
    require(entry.encoding && entry.shape && entry.offsets.size() == 2,
            "'{:.80}' lacks a dtype, a shape or two offsets", entry.name);
    const std::uint64_t start = std::exchange(end, end + stored_size(*entry.shape, *entry.encoding));
    require(std::cmp_equal(entry.offsets[0], start) && std::cmp_equal(entry.offsets[1], end),
            "'{:.80}' has the offsets {}, where [{}, {}] were expected", entry.name, entry.offsets, start, end);
  }
  require(end == data_size, "its header lists {} bytes of data, and the file holds {}", end, data_size);
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  // There is no magic number, and a length's low bytes can spell that of a pickle or a zip.
  return bytes.size() > length_bytes && bytes[length_bytes - 1] == '\0' && bytes[length_bytes] == '{';
}

TensorMap parse_safetensors(std::string_view bytes, const Device& device) {
  Header header(bytes);
  check_places(header.entries, header.data.size());
  TensorMap tensors;
  for (const auto& [name, encoding, shape, offsets] : header.entries) {
    const Tensor tensor = decode(header.data.substr(offsets[0], offsets[1] - offsets[0]), *encoding, *shape, device);
    require(tensors.emplace(name, tensor).second, "'{:.80}' is listed twice", name);
  }
  return tensors;
}

Metadata parse_safetensors_metadata(std::string_view bytes) { return Header(bytes).metadata; }

void write_safetensors(AtomicFile& file, const TensorMap& tensors, const Metadata& metadata) {
  require(!tensors.contains(std::string(metadata_key)), "the name {} is reserved", metadata_key);
  // The widest elements go first, so that every array is aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater{}, [](const auto& named) { return size_of(named.second.dtype()); });

  Json listing = Json::object();
  if (!metadata.empty()) listing[metadata_key] = metadata;
  std::uint64_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    const Encoding encoding = encoding_of(tensor.dtype());
    const std::uint64_t start = std::exchange(end, end + stored_size(tensor.shape(), encoding));
    listing[name] = {{"dtype", std::ranges::find(type_names, encoding, &NamedEncoding::second)->first},
                     {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                     {"data_offsets", {start, end}}};
  }
  std::string header = listing.dump();
  header.append(-header.size() % length_bytes, ' ');
  const std::uint64_t length = header.size();
  require(length <= max_header_bytes, "a header of {} bytes is past the limit of {}", length, max_header_bytes);

  file.append({reinterpret_cast<const char*>(&length), length_bytes});
  file.append(header);
  std::string buffer;
  for (const auto& [name, tensor] : ordered) file.append(encode(tensor, buffer));
}

}  // namespace volute::io
