// A device that is not the host, so that uploads, batches, chains and replay are tested where there is no GPU.
#include <volute/backend/plugin.hpp>
#include <volute/backend/task.hpp>

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "harness.hpp"
#include "support/plugin_table.hpp"

namespace {

namespace backend = volute::backend;

const vl_backend* inner = nullptr;
std::atomic<std::size_t> capacity = SIZE_MAX;

void check(vl_status status) {
  if (status == VL_UNSUPPORTED) throw backend::Unsupported(inner->last_error());
  if (status != VL_OK) throw std::runtime_error(inner->last_error());
}

// Work waits here until something needs it done, so a copy that is not ordered after it sees stale memory.
struct Backlog {
  // Does the first `count` pieces of work that were ever added.
  void run_up_to(std::size_t count) {
    for (; done < count; waiting.pop_front()) {
      ++done;
      waiting.front()();
    }
  }

  static inline std::recursive_mutex mutex;  // One for all, as each can run another.
  std::deque<std::function<void()>> waiting;
  std::size_t done = 0;
};

std::atomic<std::int64_t> waiting_kernels = 0;

struct Event : backend::Event {
  void wait() override {
    const std::scoped_lock lock(Backlog::mutex);
    backlog->run_up_to(count);
  }
  double seconds_since(backend::Event& start) override {
    return std::chrono::duration<double>(*time - *static_cast<Event&>(start).time).count();
  }

  using Time = std::chrono::steady_clock::time_point;
  std::shared_ptr<Backlog> backlog;
  std::size_t count = 0;
  std::shared_ptr<Time> time = std::make_shared<Time>();
};

struct Stream : backend::Stream {
  std::size_t add(std::function<void()> work) {
    constexpr std::size_t most_waiting = 1000;
    const std::scoped_lock lock(Backlog::mutex);
    backlog->waiting.push_back(std::move(work));
    if (backlog->waiting.size() > most_waiting) backlog->run_up_to(backlog->done + 1);
    return backlog->done + backlog->waiting.size();
  }

  std::unique_ptr<backend::Event> record() override {
    auto event = std::make_unique<Event>();
    event->backlog = backlog;
    event->count = add([time = event->time] { *time = std::chrono::steady_clock::now(); });
    return event;
  }
  void wait(backend::Event& event) override {
    const Event& other = static_cast<Event&>(event);
    add([theirs = other.backlog, count = other.count] { theirs->run_up_to(count); });
  }
  // The streams other than the kernels' run their uploads at once, which is the worst that they can do.
  void upload(vl_binding to, const void* from, std::size_t bytes) override {
    add([=] { std::memcpy(backend::address(to), from, bytes); });
    if (!has_kernels) record()->wait();
  }
  void download(void* to, vl_binding from, std::size_t bytes) override {
    add([=] { std::memcpy(to, backend::address(from), bytes); });
    record()->wait();
  }

  std::shared_ptr<Backlog> backlog = std::make_shared<Backlog>();
  bool has_kernels = false;
};

// A task as single ops in the order that they run. What a chain passes on gets a slot after the last.
struct Parts {
  explicit Parts(const vl_task& task) : plain(task) {
    plain.op_count = 1;
    plain.before[0] = plain.before[1] = plain.after = nullptr;
    for (const vl_op* loop : task.before) add(loop);
    main = ops.size();
    for (int i = 0; i < task.op_count; ++i) add(&task.ops[i]);
    add(task.after);
    std::size_t loop = 0;
    for (int i = 0; i < 2; ++i) {
      if (task.before[i] != nullptr) pass_on(tensors[2 * loop++ + 1][0], tensors[2 * main][i]);
    }
    if (task.after != nullptr) pass_on(tensors[2 * main + 1][0], tensors[2 * main + 2][0]);
  }

  void add(const vl_op* op) {
    if (op == nullptr) return;
    vl_op& copy = ops.emplace_back(*op);
    copy.inputs = tensors.emplace_back(op->inputs, op->inputs + op->input_count).data();
    copy.outputs = tensors.emplace_back(op->outputs, op->outputs + op->output_count).data();
    for (const auto list : {backend::inputs(copy), backend::outputs(copy)}) {
      for (const vl_tensor& tensor : list) slots = std::max(slots, tensor.slot + 1);
    }
  }

  void pass_on(vl_tensor& from, vl_tensor& to) {
    if (from.slot == VL_NO_SLOT) {
      from.slot = slots + static_cast<int>(passed_bytes.size());
      passed_bytes.push_back(backend::element_count(from) * backend::size_of(from.dtype));
    }
    to.slot = from.slot;
  }

  [[nodiscard]] vl_task task(std::size_t part) const {
    vl_task result = plain;
    result.ops = &ops[part];
    return result;
  }

  vl_task plain;
  std::vector<vl_op> ops;
  std::deque<std::vector<vl_tensor>> tensors;  // Each op's inputs, and then its outputs.
  std::size_t main = 0;
  int slots = 0;
  std::vector<std::size_t> passed_bytes;
};

// The workspace holds what is passed on, and after that the room that the parts share.
struct Kernel : backend::Kernel {
  void run(backend::Stream* stream, const vl_launch& launch) const override {
    std::vector<vl_binding> bindings(launch.bindings, launch.bindings + slots);
    vl_launch own = launch;
    for (const std::size_t bytes : passed_bytes) {
      bindings.push_back(own.workspace);
      own.workspace.offset += bytes;
    }
    ++waiting_kernels;
    static_cast<Stream*>(stream)->has_kernels = true;
    static_cast<Stream*>(stream)->add(
        [own, bindings, parts = parts,
         scalars = std::vector(launch.scalars, launch.scalars + launch.scalar_count)] mutable {
          own.bindings = bindings.data();
          own.binding_count = static_cast<int>(bindings.size());
          own.scalars = scalars.data();
          for (const auto& part : parts) {
            own.kernel = part.get();
            check(inner->run(nullptr, &own));
          }
          --waiting_kernels;
        });
  }

  std::vector<std::shared_ptr<vl_kernel>> parts;
  int slots = 0;
  std::vector<std::size_t> passed_bytes;
};

struct Sequence : backend::Sequence {
  void run(backend::Stream& stream, std::span<const vl_launch> launches) override {
    if (!std::ranges::equal(kernels, launches, {}, {}, &vl_launch::kernel)) {
      throw std::logic_error("a replay lists other kernels than its capture");
    }
    for (const vl_launch& launch : launches) backend::kernel_of(launch).run(&stream, launch);
  }

  std::vector<vl_kernel*> kernels;
};

class Device : public backend::Device {
 public:
  static int start(const vl_host& /*host*/) { return 1; }

  explicit Device(int index) {
    check(inner->open(index, &handle_, &info));
    info.is_host = info.dlpack_type = info.priority = 0;
    info.slow_prepare = 1;
  }

  // It takes every batch and chain, so that the core's side of them is tested in full.
  std::vector<std::string> algorithms(const vl_task& task) override {
    const Parts parts(task);
    for (std::size_t i = 0; i < parts.ops.size(); ++i) {
      if (inner_algorithms(parts.task(i)).empty()) return {};
    }
    return inner_algorithms(parts.task(parts.main));
  }

  std::unique_ptr<backend::Kernel> prepare(const vl_task& task, std::string_view algorithm) override {
    const Parts parts(task);
    auto kernel = std::make_unique<Kernel>();
    std::size_t room = 0;
    for (std::size_t i = 0; i < parts.ops.size(); ++i) {
      const vl_task part = parts.task(i);
      const std::string name = i == parts.main ? std::string(algorithm) : inner_algorithms(part)[0];
      vl_kernel* handle = nullptr;
      vl_kernel_info needs{};
      check(inner->prepare(handle_, &part, name.c_str(), &handle, &needs));
      kernel->parts.emplace_back(handle, inner->destroy_kernel);
      if (i == parts.main) kernel->info = needs;
      room = std::max(room, needs.workspace_bytes);
    }
    kernel->slots = parts.slots;
    for (const std::size_t bytes : parts.passed_bytes) room += kernel->passed_bytes.emplace_back((bytes | 255) + 1);
    kernel->info.workspace_bytes = room;
    return kernel;
  }

  void* allocate(std::size_t bytes) override {
    const std::scoped_lock lock(mutex_);
    void* buffer = allocated_ + bytes > capacity ? nullptr : ::operator new(bytes, alignment, std::nothrow);
    if (buffer == nullptr) throw std::bad_alloc();
    // All ones is a NaN, which shows any read of memory that was never written.
    std::memset(buffer, 0xff, bytes);
    allocated_ += sizes_[buffer] = bytes;
    return buffer;
  }

  void release(void* buffer) noexcept override {
    const std::scoped_lock lock(mutex_);
    allocated_ -= sizes_.extract(buffer).mapped();
    ::operator delete(buffer, alignment);
  }

  std::unique_ptr<backend::Stream> create_stream(void* /*native*/) override { return std::make_unique<Stream>(); }

  std::unique_ptr<backend::Sequence> create_sequence(backend::Stream& /*stream*/,
                                                     std::span<const vl_launch> launches) override {
    auto sequence = std::make_unique<Sequence>();
    for (const vl_launch& launch : launches) sequence->kernels.push_back(launch.kernel);
    return sequence;
  }

 private:
  static constexpr std::align_val_t alignment{256};

  [[nodiscard]] std::vector<std::string> inner_algorithms(const vl_task& task) const {
    std::array<vl_algorithm, 32> found{};
    std::vector<std::string> names(inner->algorithms(handle_, &task, found.data(), found.size()));
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = found[i].name;
    return names;
  }

  vl_device* handle_ = nullptr;
  std::mutex mutex_;
  std::map<void*, std::size_t> sizes_;
  std::size_t allocated_ = 0;
};

}  // namespace

void register_simulated_backend() {
  inner = &plugin_table(vl::Device());
  vl::register_backend(*backend::table<Device>("simulated"));
}

std::int64_t simulated_backlog() { return waiting_kernels; }
void set_simulated_capacity(std::size_t bytes) { capacity = bytes; }
