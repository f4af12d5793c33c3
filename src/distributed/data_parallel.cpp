#include <volute/autograd.hpp>
#include <volute/distributed.hpp>
#include <volute/nn/norm.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>
#include <volute/ops/join.hpp>

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "core/layout.hpp"

namespace volute::distributed {
namespace {

/// Gradients travel channels-last, as convolutions leave them.
Ints travel_order(const Shape& shape) { return memory_order(channels_last(shape)); }

/// The exchange of one backward pass's gradients. While it lives, hooks collect them.
class Exchange {
 public:
  Exchange(const std::vector<Parameter>& parameters, const World& world, std::size_t bucket_bytes) : world_(world) {
    // Gradients come roughly from the last parameter to the first.
    for (const Parameter& parameter : std::views::reverse(parameters)) {
      if (!parameter.requires_grad()) continue;
      const Tensor value = parameter.value();
      if (buckets_.empty() || buckets_.back().bytes >= bucket_bytes || buckets_.back().like.dtype != value.dtype() ||
          buckets_.back().like.device != value.device()) {
        buckets_.push_back({.like = value.options()});
      }
      Bucket& bucket = buckets_.back();
      bucket.bytes += value.numel() * size_of(value.dtype());
      ++bucket.awaited;
      bucket.slots.push_back({.parameter = parameter, .earlier = parameter.grad()});
      unhook_.push_back(
          register_hook(value, [this, b = buckets_.size() - 1, s = bucket.slots.size() - 1](const Tensor& g) {
            receive(b, s, g);
            return Tensor{};
          }));
    }
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    for (const auto& unhook : unhook_) unhook();
  }

  /// Sends what is left, and replaces each parameter's own gradient by the sum.
  void finish() {
    const NoGrad no_grad;
    while (sent_ < buckets_.size()) send(buckets_[sent_++]);
    std::vector<std::int64_t> facts;
    for (const Bucket& bucket : buckets_) {
      facts.push_back(bucket.outdated);
      for (const Slot& slot : bucket.slots) facts.push_back(slot.own.defined());
    }
    facts = world_.sum(tensor(facts)).to_vector<std::int64_t>();

    auto anywhere = facts.begin();
    for (Bucket& bucket : buckets_) {
      if (*anywhere++ != 0) send(bucket);
      const Tensor sums = bucket.sums();
      std::int64_t start = 0;
      for (const Slot& slot : bucket.slots) {
        const Shape shape = slot.parameter.shape();
        const Tensor sum = unflatten(sums.slice(0, start, start + shape.numel()), shape);
        start += shape.numel();
        if (*anywhere++ != 0) slot.parameter.set_grad(slot.earlier.defined() ? slot.earlier + sum : sum);
      }
    }
  }

 private:
  struct Slot {
    Parameter parameter;
    Tensor earlier;  ///< What earlier passes left, which is summed already.
    Tensor own = {};
  };

  struct Bucket {
    TensorOptions like;
    std::vector<Slot> slots = {};
    std::size_t bytes = 0;
    std::size_t awaited = 0;
    bool outdated = false;  ///< More came after it was sent, as happens to a weight that checkpoints share.
    std::function<Tensor()> sums = {};
  };

  void receive(std::size_t place, std::size_t slot, const Tensor& gradient) {
    const NoGrad no_grad;
    Bucket& bucket = buckets_[place];
    Tensor& own = bucket.slots[slot].own;
    bucket.outdated |= place < sent_;
    if (!own.defined()) --bucket.awaited;
    own = own.defined() ? own + gradient : gradient;
    // Every process must send its buckets in one order.
    while (sent_ < buckets_.size() && buckets_[sent_].awaited == 0) send(buckets_[sent_++]);
  }

  void send(Bucket& bucket) const {
    std::vector<Tensor> parts;
    for (const Slot& slot : bucket.slots) {
      const Shape shape = slot.parameter.shape();
      const Tensor own = slot.own.defined() ? slot.own.to(*bucket.like.dtype) : zeros(shape, bucket.like);
      parts.push_back(own.permute(travel_order(shape)).reshape({shape.numel()}));
    }
    bucket.sums = world_.start_sum(cat(parts));
  }

  static Tensor unflatten(const Tensor& flat, const Shape& shape) {
    Shape stored;
    Ints axes = Ints::filled(shape.size(), 0);
    for (const std::int64_t axis : travel_order(shape)) {
      axes[axis] = stored.size();
      stored.push_back(shape[axis]);
    }
    return flat.reshape(stored).permute(axes);
  }

  const World& world_;
  std::vector<Bucket> buckets_;
  std::size_t sent_ = 0;
  std::vector<std::function<void()>> unhook_;
};

}  // namespace

DataParallel::DataParallel(nn::Module& model, const World& world, const DataParallelOptions& options)
    : model_(model), world_(world), options_(options) {
  if (!world.launched()) return;
  for (const Parameter& parameter : model.parameters()) parameter.update(world.broadcast(parameter));
  broadcast_buffers();
  if (!options.sync_batch_norm) return;
  model.apply<nn::BatchNormBase>([&](auto& norm) { norm.sum_across = [&](const Tensor& x) { return world.sum(x); }; });
}

DataParallel::~DataParallel() {
  if (options_.sync_batch_norm) model_.apply<nn::BatchNormBase>([](auto& norm) { norm.sum_across = {}; });
}

void DataParallel::backward(const Tensor& loss, std::int64_t samples) const {
  require(samples >= 0, "DataParallel::backward: the number of samples is {}", samples);
  if (!world_.launched()) return loss.backward();
  const auto total = world_.sum(tensor({samples})).item<std::int64_t>();
  Exchange exchange(model_.parameters(), world_, options_.bucket_bytes);
  // The share goes in before the pass, because synchronised batch norm mixes the processes' gradients on the way.
  (loss * (static_cast<double>(samples) / static_cast<double>(std::max<std::int64_t>(total, 1)))).backward();
  exchange.finish();
}

void DataParallel::broadcast_buffers() const {
  if (!world_.launched()) return;
  for (const auto& [name, buffer] : model_.named_buffers()) buffer.update(world_.broadcast(buffer));
}

}  // namespace volute::distributed
