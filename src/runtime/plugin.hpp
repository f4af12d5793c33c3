// Finding and loading the files that hold backends.
#pragma once

#include <volute/backend.h>

#include <map>
#include <string>

namespace volute::runtime {

/// Each plugin's path by its name. VOLUTE_BACKEND_PATH comes before the folder of libvolute.
std::map<std::string, std::string> find_plugins();
/// Throws the reason if the file is not a usable plugin of that name.
const vl_backend& open_plugin(const std::string& name, const std::string& path);
/// Throws unless the table has our ABI version, and the entries that every backend needs.
void check_table(const vl_backend& table);

}  // namespace volute::runtime
