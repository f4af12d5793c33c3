// A plugin whose table has a name and a version, and nothing else.
#include <volute/backend.h>

#ifndef VERSIONS_AHEAD
#define VERSIONS_AHEAD 0
#endif

const vl_backend* volute_backend() {
  static vl_backend table;
  table.abi_version = VL_ABI_VERSION + VERSIONS_AHEAD;
  table.name = "hollow";
  return &table;
}
