#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <volute/distributed.hpp>
#include <volute/ops/creation.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <future>
#include <map>
#include <utility>

#include "core/fail.hpp"
#include "distributed/engine.hpp"
#include "runtime/exchange.hpp"
#include "runtime/record.hpp"

namespace volute::distributed {
namespace {

/// Open MPI, MPICH and Slurm each set one of these.
constexpr std::array launcher_variables{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"};

/// Loads the module libvolute_NAME.so from beside this library, and gives its entry point, or null.
template <class Open>
Open* find_engine(std::string_view name, std::string& failure) {
  Dl_info library{};
  dladdr(&launcher_variables, &library);
  const std::string_view own_path = library.dli_fname;
  const std::string path = text("{}libvolute_{}.so", own_path.substr(0, own_path.rfind('/') + 1), name);
  // MPI's own plugins look for its symbols globally.
  void* const module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const entry = module != nullptr ? dlsym(module, text("volute_open_{}", name).c_str()) : nullptr;
  if (entry == nullptr) failure = dlerror();
  return reinterpret_cast<Open*>(entry);
}

}  // namespace

/// Sums run one after another, in the order of the calls.
class World::State {
 public:
  State(data::Shard& shard, data::Shard& local) : shard_(shard) {
    std::string failure;
    auto* const open = find_engine<decltype(volute_open_mpi)>("mpi", failure);
    require(open != nullptr, "World: a launcher started this process, but MPI is not available: {}", failure);
    host_.reset(open(shard, local));
  }
  ~State() {
    if (last_.valid()) last_.wait();
  }

  std::function<Tensor()> start_sum(const Tensor& x, bool in_background) {
    Engine* const direct = engine_on(x.device());
    Engine& engine = direct != nullptr ? *direct : *host_;
    const Device device = direct != nullptr ? x.device() : Device{};
    const DType dtype = is_floating(x.dtype()) ? promote(x.dtype(), DType::f32) : DType::i64;
    const Layout layout = row_major(x.shape());
    const runtime::Loan source = runtime::lend(runtime::arrange(x.to(device), layout, dtype), engine.stream());
    // Nothing else sees this blank tensor, so the engine may fill it.
    const runtime::Loan result = runtime::lend(runtime::blank(layout, dtype, device), engine.stream());
    last_ = std::async(in_background ? std::launch::async : std::launch::deferred,
                       [=, &engine, previous = last_]() mutable {
                         if (previous.valid()) std::exchange(previous, {}).get();
                         engine.sum(source.data, const_cast<void*>(result.data), layout.shape.numel(), dtype);
                       });
    return [=, stream = engine.stream(), done = last_, like = x.options()] {
      done.get();
      const auto release = [loans = std::array{source.owner, result.owner}]() mutable { loans = {}; };
      const Tensor sum = runtime::borrow(result.data, layout.shape, layout.strides, dtype, device, stream, release);
      return sum.to(*like.dtype).to(like.device);
    };
  }

 private:
  /// NCCL for a GPU, if it works in every process. Other sums pass through the host.
  Engine* engine_on(const Device& device) {
    if (runtime::dlpack_type(device) != kDLCUDA) return nullptr;
    const auto [place, is_new] = direct_.try_emplace(device.index());
    if (!is_new) return place->second.get();
    if (last_.valid()) last_.get();
    std::string failure;
    auto* const open = find_engine<decltype(volute_open_nccl)>("nccl", failure);
    if (holds_everywhere(open != nullptr)) {
      try {
        place->second.reset(open(shard_, device.index(), [&](std::span<std::int64_t> words) { share(words); }));
      } catch (const Error& error) {
        failure = error.what();
      }
      if (!holds_everywhere(place->second != nullptr)) place->second.reset();
    }
    if (!failure.empty()) log_line(LogLevel::warning, "sums on {} go through the host: {}", device, failure);
    if (place->second != nullptr) log_line(LogLevel::info, "sums on {} use NCCL", device);
    return place->second.get();
  }

  bool holds_everywhere(bool holds) {
    const std::int64_t vote = holds;
    std::int64_t votes = 0;
    host_->sum(&vote, &votes, 1, DType::i64);
    return votes == shard_.count;
  }

  void share(std::span<std::int64_t> words) {
    std::vector<std::int64_t> own(words.size());
    if (shard_.index == 0) std::ranges::copy(words, own.begin());
    host_->sum(own.data(), words.data(), std::ssize(words), DType::i64);
  }

  const data::Shard& shard_;
  std::unique_ptr<Engine> host_;
  std::map<int, std::unique_ptr<Engine>> direct_;
  std::shared_future<void> last_;
};

World::World() {
  if (std::ranges::any_of(launcher_variables, [](const char* name) { return std::getenv(name) != nullptr; })) {
    state_ = std::make_unique<State>(shard_, local_);
  }
}

World::~World() = default;

Device World::own_device(const Device& kind) const {
  if (!launched()) return kind;
  std::vector<Device> alike = devices();
  std::erase_if(alike, [&](const Device& device) { return device.backend() != kind.backend(); });
  return alike.at(local_.index % alike.size());
}

Tensor World::sum(const Tensor& x) const {
  return launched() && x.numel() > 0 ? state_->start_sum(x.detach(), false)() : x.detach();
}

std::function<Tensor()> World::start_sum(const Tensor& x) const {
  if (launched() && x.numel() > 0) return state_->start_sum(x.detach(), true);
  return [own = x.detach()] { return own; };
}

Tensor World::broadcast(const Tensor& x) const { return sum(rank() == 0 ? x : zeros_like(x)); }

}  // namespace volute::distributed
