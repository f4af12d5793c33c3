#pragma once

#include <stdexcept>

/// Marks what libvolute exports.
#define VOLUTE_API [[gnu::visibility("default")]]

namespace volute {

/// What every failure throws. The message names the op and the values at fault.
class VOLUTE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device ran out of memory. Parameters and optimizer state keep the values they had before the failed work.
class VOLUTE_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace volute
