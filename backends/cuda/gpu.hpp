// One GPU: its properties, its context, and the code that has been compiled for it.
#pragma once

#include <cuda.h>
#include <volute/backend.h>

#include <memory>

#include "source.hpp"

namespace volute::cuda {

/// Throws std::bad_alloc or std::runtime_error unless the driver call succeeded.
void check(CUresult result);

/// What kernels are specialised by.
struct Properties {
  int architecture = 0;  ///< 80 for Ampere, 90 for Hopper.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most shared memory that one block may have.
};

/// Makes a context current on this thread. If the program had another, such as another GPU's, it gets that back.
class [[nodiscard]] Current {
 public:
  explicit Current(CUcontext context);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  CUcontext context_;
  CUcontext outer_ = nullptr;
};

/// Any thread may use it.
class Gpu {
 public:
  Gpu(int index, const vl_host& host);
  /// A GPU that is not there. Kernels can be prepared for it, which compiles them, but not run.
  explicit Gpu(const Properties& properties, const vl_host* host = nullptr);
  ~Gpu();

  [[nodiscard]] const Properties& properties() const;
  [[nodiscard]] bool present() const;
  [[nodiscard]] CUdevice device() const;
  [[nodiscard]] int attribute(CUdevice_attribute name) const;
  /// Its primary context, which is created on first use. It is null if the GPU is not there.
  CUcontext context();
  Current activate() { return Current(context()); }

  /// The `extern "C"` kernel `entry` of a source, which is compiled once however many threads and entries ask for it.
  /// It lasts as long as the process, and may be launched with any amount of dynamic shared memory.
  CUfunction function(const Source& source, const char* entry);
  /// How many blocks of a kernel the whole GPU holds at once.
  int resident_blocks(CUfunction function, int threads, int shared_bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace volute::cuda
