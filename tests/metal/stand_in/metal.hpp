// The stand-in's buffers, arrays and command buffers.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "objects.hpp"

namespace stand_in {

std::size_t size_of(api::MPSDataType type);
/// The product of the sizes. Refuses a shape that MPS cannot hold.
Int count_of(const Sizes& shape);

struct Device : Instance<Device> {
  static constexpr const char* name = "MTLDevice";
};

struct Buffer : Instance<Buffer> {
  static constexpr const char* name = "MTLBuffer";
  std::vector<std::byte> bytes;
};

struct NDArray : Instance<NDArray> {
  static constexpr const char* name = "MPSNDArray";
  Ref<Buffer> buffer;
  UInt offset = 0;
  api::MPSDataType type{};
  Sizes shape;

  [[nodiscard]] std::span<std::byte> memory() const {
    return {buffer->bytes.data() + offset, count_of(shape) * size_of(type)};
  }
};

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b);

struct CommandBuffer;

struct Commands : Instance<Commands> {
  static constexpr const char* name = "MPSCommandBuffer";
  Ref<CommandBuffer> root;

  /// The work runs as late as Metal allows: once it is committed, and waited for or far behind.
  void encode(std::function<void()> work) const;
  void commit_and_continue();
};

/// Makes the next command buffer that runs end in an error with this text.
void fail_next_commands(const char* text);

}  // namespace stand_in
