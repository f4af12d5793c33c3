#include <volute/io/checkpoint.hpp>
#include <volute/ops/creation.hpp>

#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "io/formats.hpp"
#include "runtime/record.hpp"

namespace volute {
namespace {

const std::string version_key = "volute_checkpoint";
const std::string version = "1";
const std::string random_key = "random_state";

TensorMap with_prefix_removed(const TensorMap& tensors, const std::string& prefix) {
  TensorMap part;
  for (auto entry = tensors.lower_bound(prefix); entry != tensors.end() && entry->first.starts_with(prefix); ++entry) {
    part.emplace(entry->first.substr(prefix.size()), entry->second);
  }
  return part;
}

}  // namespace

Checkpoint& Checkpoint::add_part(const std::string& name, Access access) {
  require(!name.contains('/'), "Checkpoint: the name '{}' has a slash", name);
  require(parts_.emplace(name, std::move(access)).second, "Checkpoint: the name '{}' is taken", name);
  return *this;
}

void Checkpoint::save(const std::string& path, const Metadata& metadata) const {
  TensorMap tensors{{random_key, tensor({runtime::random_state()})}};
  Metadata notes = metadata;
  notes[version_key] = version;
  for (const auto& [name, part] : parts_) {
    notes[text("{}/{}", version_key, name)] = "";  // A part may have no tensors yet.
    for (const auto& [key, value] : part.get()) tensors.emplace(text("{}/{}", name, key), value);
  }
  volute::save(path, tensors, notes);
}

Metadata Checkpoint::load(const std::string& path) {
  return io::parse_file("Checkpoint::load", path, [&](std::string_view bytes) {
    io::expect_no_pickle(bytes);
    Metadata notes = io::is_safetensors(bytes) ? io::parse_safetensors_metadata(bytes) : Metadata{};
    require(notes.contains(version_key), "it is not a checkpoint; plain weights go to load_state_dict");
    require(notes[version_key] == version, "its format version is {:.20}, not {}", notes[version_key], version);
    const TensorMap tensors = io::parse_safetensors(bytes, {});
    require(tensors.contains(random_key), "it lacks the random state");
    const auto random_state = tensors.at(random_key).item<std::int64_t>();

    std::vector<std::pair<const Access*, TensorMap>> undo;
    try {
      for (const auto& [name, part] : parts_) {
        require(notes.contains(text("{}/{}", version_key, name)), "it has no part '{}'", name);
        undo.emplace_back(&part, part.get());
        io::on_file("part", name,
                    [&, &name = name, &part = part] { part.set(with_prefix_removed(tensors, name + '/')); });
      }
    } catch (...) {
      for (const auto& [part, state] : undo) part->set(state);
      throw;
    }
    runtime::set_random_state(random_state);
    std::erase_if(
        notes, [](const auto& note) { return note.first == version_key || note.first.starts_with(version_key + '/'); });
    return notes;
  });
}

}  // namespace volute
