// Compiled kernels and tuning results, kept between runs. A cache that is missing, damaged, read-only or shared with
// other processes costs only time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace volute::runtime {

std::optional<std::string> load_cached(std::string_view key);
void store_cached(std::string_view key, std::string_view data);

}  // namespace volute::runtime
