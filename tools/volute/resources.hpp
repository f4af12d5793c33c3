// Small files that the command reads.
#pragma once

#include <string>
#include <vector>

namespace volute::cli {

/// The path of something that is installed with the command.
std::string shared_file(const std::string& name);
/// Reads UTF-8 text with one name on each line.
std::vector<std::string> read_class_names(const std::string& path);

}  // namespace volute::cli
