// The least that a backend needs in order to train a conv net: memory, map, reduce, matmul and conv_forward.
// Its "device" is the heap, but the core treats it as it would an accelerator.
#include <volute/backend/plugin.hpp>

#include <chrono>
#include <cstring>

#include "kernels.hpp"

namespace tiny {
namespace {

// All work is done when its call returns, so nothing ever has to wait.
struct Event : backend::Event {
  void wait() override {}
  double seconds_since(backend::Event& start) override {
    return std::chrono::duration<double>(time - static_cast<Event&>(start).time).count();
  }

  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

struct Stream : backend::Stream {
  std::unique_ptr<backend::Event> record() override { return std::make_unique<Event>(); }
  void wait(backend::Event& /*event*/) override {}
  void upload(vl_binding to, const void* from, std::size_t bytes) override {
    std::memcpy(backend::address(to), from, bytes);
  }
  void download(void* to, vl_binding from, std::size_t bytes) override {
    std::memcpy(to, backend::address(from), bytes);
  }
};

constexpr std::align_val_t alignment{256};

struct Device : backend::Device {
  static int start(const vl_host& /*host*/) { return 1; }

  explicit Device(int /*index*/) {
    describe("an example");
    for (const vl_dtype dtype : {VL_F32, VL_I64, VL_I32, VL_U8, VL_BOOL}) info.dtypes |= 1U << dtype;
  }

  void* allocate(std::size_t bytes) override { return ::operator new(bytes, alignment); }
  void release(void* buffer) noexcept override { ::operator delete(buffer, alignment); }
  std::unique_ptr<backend::Stream> create_stream(void* /*native*/) override { return std::make_unique<Stream>(); }

  std::vector<std::string> algorithms(const vl_task& task) override {
    const vl_op& op = task.ops[0];
    const bool is_loop = op.kind == VL_MAP || op.kind == VL_REDUCE;
    const bool known = is_loop ? Loop::takes(op) : op.kind == VL_MATMUL || op.kind == VL_CONV_FORWARD;
    if (!known || task.op_count > 1 || backend::is_chain(task)) return {};
    return {"plain"};
  }

  std::unique_ptr<backend::Kernel> prepare(const vl_task& task, std::string_view /*algorithm*/) override {
    const vl_op& op = task.ops[0];
    if (op.kind == VL_MATMUL) return std::make_unique<Matmul>(op);
    if (op.kind == VL_CONV_FORWARD) return std::make_unique<ConvForward>(op);
    return std::make_unique<Loop>(op);
  }
};

}  // namespace
}  // namespace tiny

const vl_backend* volute_backend() { return volute::backend::table<tiny::Device>("tiny"); }
