#include "metal.hpp"

#include <algorithm>
#include <deque>
#include <mutex>

namespace stand_in {
namespace {

constexpr UInt max_buffer_length = UInt{1} << 32;
constexpr std::size_t most_in_flight = 4;
constexpr api::MTLCommandBufferStatus not_enqueued{0};
constexpr api::MTLCommandBufferStatus committed{2};

std::atomic<const char*> next_failure = nullptr;
std::atomic<Int> finished = 0;

struct Queue : Instance<Queue> {
  static constexpr const char* name = "MTLCommandQueue";
  std::mutex mutex;
  std::deque<Ref<CommandBuffer>> in_flight;
};

struct Error : Instance<Error> {
  static constexpr const char* name = "NSError";
  const char* text = nullptr;
};

struct Descriptor : Instance<Descriptor> {
  static constexpr const char* name = "MPSNDArrayDescriptor";
  api::MPSDataType type{};
  Sizes shape;
  bool packed = false;
};

}  // namespace

struct CommandBuffer : Instance<CommandBuffer> {
  static constexpr const char* name = "MTLCommandBuffer";
  Ref<Queue> queue;
  std::vector<std::function<void()>> work;
  std::atomic<api::MTLCommandBufferStatus> status = not_enqueued;
  const char* failure = nullptr;
  Int place = 0;  // Among all that have run. It serves as the clock.
};

namespace {

void run_oldest(Queue& queue) {
  const Ref<CommandBuffer> commands = queue.in_flight.front();
  queue.in_flight.pop_front();
  commands->failure = next_failure.exchange(nullptr);
  for (const auto& work : std::exchange(commands->work, {})) {
    if (commands->failure == nullptr) work();
  }
  commands->place = ++finished;
  commands->status =
      commands->failure == nullptr ? api::MTLCommandBufferStatusCompleted : api::MTLCommandBufferStatusError;
}

void commit(CommandBuffer& commands) {
  Queue& queue = *commands.queue;
  const std::scoped_lock lock(queue.mutex);
  expect(commands.status.exchange(committed) == not_enqueued, "a command buffer was committed twice");
  queue.in_flight.emplace_back(commands);
  if (queue.in_flight.size() > most_in_flight) run_oldest(queue);
}

CommandBuffer& command_buffer(Queue& queue) {
  auto& commands = autoreleased<CommandBuffer>();
  commands.queue = queue;
  return commands;
}

void define_device() {
  define<Device>("name", [](Device&) { return string("a stand-in for Apple's GPU"); });
  define<Device>("hasUnifiedMemory", [](Device&) { return true; });
  define<Device>("maxBufferLength", [](Device&) { return max_buffer_length; });
  define<Device>("newCommandQueue", [](Device&) -> Id { return new Queue; });
  define<Device>("newBufferWithLength:options:", [](Device&, UInt length, api::MTLResourceOptions options) -> Id {
    expect(length > 0 && length <= max_buffer_length, "a buffer is empty or too long");
    expect(options == api::MTLResourceStorageModeShared, "only a shared buffer has contents");
    auto* buffer = new Buffer;
    buffer->bytes.assign(length, std::byte{0xFF});  // NaN in every floating type.
    return buffer;
  });
  define<Buffer>("contents", [](Buffer& buffer) -> void* { return buffer.bytes.data(); });
  define<Error>("localizedDescription", [](Error& error) { return string(error.text); });
}

void define_commands() {
  define<Commands>("commandBufferFromCommandQueue:", [](Class&, Queue& queue) -> Id {
    auto& commands = autoreleased<Commands>();
    commands.root = command_buffer(queue);
    return &commands;
  });
  define<Commands>("rootCommandBuffer", [](Commands& commands) -> Id { return &*commands.root; });
  // A root has no `commit` here: that would go behind the back of the MPSCommandBuffer that manages it.
  define<Commands>("commit", [](Commands& commands) { commit(*commands.root); });
  define<CommandBuffer>("waitUntilCompleted", [](CommandBuffer& commands) {
    const std::scoped_lock lock(commands.queue->mutex);
    expect(commands.status != not_enqueued, "a wait for a command buffer that is not committed never ends");
    while (commands.status == committed) {
      expect(!commands.queue->in_flight.empty(), "the command buffer's work was refused");
      run_oldest(*commands.queue);
    }
  });
  define<CommandBuffer>("status", [](CommandBuffer& commands) { return commands.status.load(); });
  define<CommandBuffer>("error", [](CommandBuffer& commands) -> Id {
    if (commands.failure == nullptr) return nullptr;
    auto& error = autoreleased<Error>();
    error.text = commands.failure;
    return &error;
  });
  // Each takes a second, with nine idle ones before the next.
  define<CommandBuffer>("GPUStartTime", [](CommandBuffer& commands) {
    expect(commands.status > committed, "a command buffer has no times until it ends");
    return 10.0 * static_cast<double>(commands.place);
  });
  define<CommandBuffer>("GPUEndTime", [](CommandBuffer& commands) { return api::start_time(&commands) + 1; });
}

void define_arrays() {
  define<Descriptor>("descriptorWithDataType:shape:", [](Class&, api::MPSDataType type, Array& shape) -> Id {
    auto& descriptor = autoreleased<Descriptor>();
    descriptor.type = type;
    descriptor.shape = numbers(shape);
    return &descriptor;
  });
  define<Descriptor>("setPreferPackedRows:", [](Descriptor& descriptor, bool packed) { descriptor.packed = packed; });
  define<NDArray>(
      "initWithBuffer:offset:descriptor:",
      [](NDArray& array, Buffer& buffer, UInt offset, Descriptor& descriptor) -> Id {
        const Ref<NDArray> kept = array;
        objc_release(&array);  // An initialiser that fails frees its receiver.
        const std::size_t size = size_of(descriptor.type);
        expect(descriptor.packed, "rows are padded to 16 bytes unless they are asked to be packed");
        expect(offset % size == 0, "an array starts within an element");
        expect(offset <= buffer.bytes.size() && count_of(descriptor.shape) * size <= buffer.bytes.size() - offset,
               "the buffer is not large enough");
        array.buffer = buffer;
        array.offset = offset;
        array.type = descriptor.type;
        array.shape = descriptor.shape;
        return objc_retain(&array);
      });
  define<NDArray>(
      "exportDataWithCommandBuffer:toBuffer:destinationDataType:offset:rowStrides:",
      [](NDArray& array, Commands& commands, Buffer& buffer, api::MPSDataType type, UInt offset, Int* row_strides) {
        expect(type == array.type && row_strides == nullptr, "only a packed copy in the same type is modelled");
        expect(offset % size_of(type) == 0, "a copy starts within an element");
        expect(offset <= buffer.bytes.size() && array.memory().size() <= buffer.bytes.size() - offset,
               "the buffer is not large enough");
        expect(!overlap(array.memory(), {buffer.bytes.data() + offset, array.memory().size()}),
               "a copy overlaps its source");
        commands.encode([from = Ref(array), to = Ref(buffer), offset] {
          std::ranges::copy(from->memory(), to->bytes.data() + offset);
        });
      });
}

}  // namespace

std::size_t size_of(api::MPSDataType type) {
  const std::size_t bits = static_cast<std::uint32_t>(type) & 0xFF;
  expect(bits >= 8, "a data type is invalid");
  return bits / 8;
}

Int count_of(const Sizes& shape) {
  expect(!shape.empty() && shape.size() <= 16, "a shape needs 1 to 16 axes");
  Int count = 1;
  for (const Int size : shape) {
    expect(size > 0, "a shape is empty");
    expect(size <= INT32_MAX && (count *= size) <= INT32_MAX, "a shape has 2^31 elements or more");
  }
  return count;
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

void Commands::encode(std::function<void()> work) const {
  expect(root->status == not_enqueued, "work was encoded after the commit");
  root->work.push_back(std::move(work));
}

void Commands::commit_and_continue() {
  commit(*root);
  root = command_buffer(*root->queue);
}

void fail_next_commands(const char* text) { next_failure = text; }

void define_metal() {
  define_device();
  define_commands();
  define_arrays();
}

}  // namespace stand_in

stand_in::Id MTLCreateSystemDefaultDevice() { return new stand_in::Device; }
