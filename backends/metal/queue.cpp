#include "queue.hpp"

#include <new>

namespace volute::metal {
namespace {

// The GPU starts on a command buffer only once it is committed.
constexpr int launches_per_commit = 32;

}  // namespace

Id array_at(vl_binding place, vl_dtype dtype, int64_t count) {
  Id descriptor = api::array_descriptor(data_type(dtype), list(Sizes{count}));
  api::prefer_packed_rows(descriptor, true);
  return api::array_in_buffer(static_cast<Id>(place.buffer), place.offset, descriptor);
}

void copy(Id commands, Id array, vl_dtype dtype, vl_binding to) {
  api::export_data(array, commands, static_cast<Id>(to.buffer), data_type(dtype), to.offset, nullptr);
}

Id Queue::buffer(std::size_t bytes) const {
  // Metal asserts on a length of zero, or past its limit.
  if (bytes > api::max_buffer_length(device_)) throw std::bad_alloc();
  Id result = api::new_buffer.or_nil(device_, std::max<std::size_t>(bytes, 1), api::MTLResourceStorageModeShared);
  if (result == nullptr) throw std::bad_alloc();
  return result;
}

void Queue::encode(const std::function<void(Id)>& work) {
  const std::scoped_lock lock(mutex_);
  if (open_ == nullptr) open_ = api::commands(queue_);
  track_root();
  work(open_);
  if (++encoded_ >= launches_per_commit) commit_open();
}

std::shared_ptr<const Batch> Queue::commit() {
  const std::scoped_lock lock(mutex_);
  if (open_ != nullptr) commit_open();
  return last_;
}

void Queue::wait(const Batch& batch) {
  if (batch.commands != nullptr) api::wait_until_completed(batch.commands);
  const std::scoped_lock lock(mutex_);
  // Metal starts a queue's buffers in order, but does not promise that they report their end in order.
  if (std::ranges::any_of(unchecked_, [&](const auto& other) { return other.get() == &batch; })) {
    for (auto earlier = unchecked_.begin(); earlier->get() != &batch; ++earlier) {
      api::wait_until_completed((*earlier)->commands);
    }
  }
  check_finished();
  if (failure_) throw std::runtime_error("the GPU has failed: " + *failure_);
}

void Queue::commit_open() {
  track_root();
  api::commit(open_);
  open_ = nullptr;
  encoded_ = 0;
  check_finished();
}

// MPSGraph may commit the underlying buffer as it encodes, and go on in a new one.
void Queue::track_root() {
  Id root = api::root(open_);
  if (root != last_->commands) unchecked_.push_back(last_ = std::make_shared<Batch>(Batch{root}));
}

void Queue::check_finished() {
  for (; !unchecked_.empty(); unchecked_.pop_front()) {
    Batch& batch = *unchecked_.front();
    const api::MTLCommandBufferStatus status = api::status(batch.commands);
    if (status < api::MTLCommandBufferStatusCompleted) return;
    batch.busy_seconds = busy_seconds_ += api::end_time(batch.commands) - api::start_time(batch.commands);
    if (status == api::MTLCommandBufferStatusError && !failure_) {
      failure_ = api::characters(api::description(api::error(batch.commands)));
    }
  }
}

}  // namespace volute::metal
