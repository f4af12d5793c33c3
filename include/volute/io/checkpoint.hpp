#pragma once

#include <volute/io/files.hpp>

#include <functional>
#include <map>
#include <string>

namespace volute {

/// Saves a job's parts and the random state in one safetensors file, and restores them.
class VOLUTE_API Checkpoint {
 public:
  /// Takes a model, optimizer, schedule, loader or anything else with state_dict() and load_state_dict(). It must
  /// outlive this. Its keys are saved as "NAME/KEY".
  template <class Part>
  Checkpoint& add(const std::string& name, Part& part) {
    return add_part(name, {[&part] { return TensorMap(part.state_dict()); },
                           [&part](const TensorMap& state) { part.load_state_dict(state); }});
  }

  /// If it fails, or the process dies, the older file survives.
  void save(const std::string& path, const Metadata& metadata = {}) const;
  /// Restores every part, or throws and changes none. Parts that only the file has are ignored. Returns the metadata.
  Metadata load(const std::string& path);

 private:
  struct Access {
    std::function<TensorMap()> get;
    std::function<void(const TensorMap&)> set;
  };

  Checkpoint& add_part(const std::string& name, Access access);

  std::map<std::string, Access> parts_;
};

}  // namespace volute
