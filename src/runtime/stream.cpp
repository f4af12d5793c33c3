#include "runtime/stream.hpp"

#include <algorithm>
#include <chrono>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"

namespace volute::runtime {

Stream::Stream(DeviceState& device) : device_(device) {
  if (!device.is_host()) device.check(device.api.create_stream(device.handle, nullptr, &handle_));
}

std::unique_lock<std::recursive_mutex> Stream::lock() {
  return device_.is_host() ? std::unique_lock<std::recursive_mutex>() : std::unique_lock(mutex_);
}

void Stream::run(const vl_launch& launch) {
  if (!device_.is_host()) ++device_.position;
  device_.check(device_.api.run(handle_, &launch));
}

std::shared_ptr<vl_sequence> Stream::capture(std::span<const vl_launch> launches) {
  const vl_replay_api* api = device_.is_host() ? nullptr : device_.api.replay;
  vl_sequence* sequence = nullptr;
  if (api == nullptr || api->create(device_.handle, handle_, launches.data(), launches.size(), &sequence) != VL_OK)
    return nullptr;
  return {sequence, api->destroy};
}

void Stream::replay(vl_sequence& sequence, std::span<const vl_launch> launches) {
  ++device_.position;
  device_.check(device_.api.replay->run(&sequence, handle_, launches.data(), launches.size()));
}

void Stream::add_fence() {
  constexpr std::size_t most = 8;
  if (device_.is_host() || device_.api.stream_wait == nullptr) return;
  const auto held = lock();
  fences_.push_back({device_.position, record()});
  if (fences_.size() > most) fences_.pop_front();
}

std::shared_ptr<vl_event> Stream::fence_after(Position position) {
  const auto held = lock();
  const auto found = std::ranges::lower_bound(fences_, position, {}, &Fence::position);
  return found != fences_.end() && found->position < device_.position ? found->event : nullptr;
}

void Stream::join(vl_stream* other) {
  const auto held = lock();
  ++device_.position;
  device_.check(device_.api.stream_wait(handle_, record(other).get()));
}

void Stream::wait() {
  if (!device_.is_host()) device_.check(device_.api.host_wait(record().get()));
}

void Stream::wait_quietly() noexcept try { wait(); } catch (const Error& error) {
  log_line(LogLevel::debug, "{}", error.what());
}

void Stream::follow(void* native) {
  if (!device_.is_host() && native != nullptr) join(wrap(native).get());
}

void Stream::lead(void* native) {
  if (device_.is_host() || native == nullptr) return wait();
  device_.check(device_.api.stream_wait(wrap(native).get(), record(handle_).get()));
}

Stream::Mark Stream::mark() {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  return {device_.is_host() ? nullptr : record(handle_), now.count()};
}

double Stream::seconds_between(const Mark& start, const Mark& end) {
  double seconds = end.host_seconds - start.host_seconds;
  if (device_.is_host()) return seconds;
  device_.check(device_.api.host_wait(end.event.get()));
  device_.check(device_.api.seconds_between(start.event.get(), end.event.get(), &seconds));
  return seconds;
}

std::shared_ptr<vl_event> Stream::record(vl_stream* stream) {
  const auto held = lock();
  vl_event* event = nullptr;
  device_.check(device_.api.record_event(stream, &event));
  return {event, device_.api.destroy_event};
}

std::shared_ptr<vl_stream> Stream::wrap(void* native) {
  vl_stream* stream = nullptr;
  device_.check(device_.api.create_stream(device_.handle, native, &stream));
  return {stream, device_.api.destroy_stream};
}

}  // namespace volute::runtime
