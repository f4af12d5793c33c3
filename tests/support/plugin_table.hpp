#pragma once

#include <dlfcn.h>
#include <volute/backend.h>

#include <volute/device.hpp>

/// The table of the plugin behind a device, for a test to copy and alter.
inline const vl_backend& plugin_table(const volute::Device& device) {
  for (const volute::BackendStatus& status : volute::backends()) {
    if (status.name != device.backend()) continue;
    void* library = dlopen(status.path.c_str(), RTLD_NOW);
    return *reinterpret_cast<decltype(&volute_backend)>(dlsym(library, "volute_backend"))();
  }
  throw volute::Error("no plugin is called " + device.backend());
}
