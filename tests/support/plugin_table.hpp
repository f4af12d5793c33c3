#pragma once

#include <dlfcn.h>
#include <volute/backend.h>

#include <volute/device.hpp>

#include <map>
#include <string>

/// The table of the plugin behind a device, for a test to copy and alter.
inline const vl_backend& plugin_table(const volute::Device& device) {
  for (const volute::BackendStatus& status : volute::backends()) {
    if (status.name != device.backend()) continue;
    void* library = dlopen(status.path.c_str(), RTLD_NOW);
    return *reinterpret_cast<decltype(&volute_backend)>(dlsym(library, "volute_backend"))();
  }
  throw volute::Error("no plugin is called " + device.backend());
}

inline const vl_backend& original() {
  static const vl_backend& table = plugin_table(volute::Device());
  return table;
}

/// Registers the default device's backend again, with a change.
inline volute::Device altered(const char* name, void (*change)(vl_backend&)) {
  static std::map<std::string, vl_backend> tables;
  const auto [entry, is_new] = tables.try_emplace(name, original());
  if (is_new) {
    entry->second.name = name;
    entry->second.start = [](const vl_host* /*host*/, std::int32_t* count) { return *count = 1, VL_OK; };
    change(entry->second);
    volute::register_backend(entry->second);
  }
  return volute::Device(name);
}
