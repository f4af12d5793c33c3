#include "runtime/stream.hpp"

#include <volute/backend/task.hpp>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"

namespace volute::runtime {

Stream::Stream(DeviceState& device) : device_(device) {
  if (!device.is_host()) device.check(device.api.create_stream(device.handle, nullptr, &handle_));
}

std::unique_lock<std::recursive_mutex> Stream::lock() {
  return device_.is_host() ? std::unique_lock<std::recursive_mutex>() : std::unique_lock(mutex_);
}

void Stream::run(const vl_launch& launch) { device_.check(device_.api.run(handle_, &launch)); }

std::shared_ptr<vl_sequence> Stream::capture(std::span<const vl_launch> launches) {
  const vl_replay_api* api = device_.is_host() ? nullptr : device_.api.replay;
  vl_sequence* sequence = nullptr;
  if (api == nullptr || api->create(device_.handle, handle_, launches.data(), launches.size(), &sequence) != VL_OK)
    return nullptr;
  return {sequence, api->destroy};
}

void Stream::replay(vl_sequence& sequence, std::span<const vl_launch> launches) {
  device_.check(device_.api.replay->run(&sequence, handle_, launches.data(), launches.size()));
}

void Stream::upload(vl_binding to, const void* from, std::size_t bytes) {
  if (device_.is_host()) {
    std::memcpy(backend::address(to), from, bytes);
    return;
  }
  constexpr std::size_t stage_bytes = std::size_t{8} << 20;
  const auto held = lock();
  for (std::size_t done = 0; done < bytes;) {
    if (staged_bytes_ == stage_bytes) {
      stages_[stage_].emptied = record(handle_);
      stage_ = (stage_ + 1) % stages_.size();
      staged_bytes_ = 0;
      if (stages_[stage_].emptied) device_.check(device_.api.host_wait(stages_[stage_].emptied.get()));
    }
    void*& memory = stages_[stage_].memory;
    if (memory == nullptr) device_.check(device_.api.allocate_pinned(device_.handle, stage_bytes, &memory));
    std::byte* staged = static_cast<std::byte*>(memory) + staged_bytes_;
    const std::size_t part = std::min(bytes - done, stage_bytes - staged_bytes_);
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, part);
    device_.check(device_.api.upload(device_.handle, handle_, {to.buffer, to.offset + done}, staged, part));
    staged_bytes_ += (part + 255) / 256 * 256;
    done += part;
  }
}

void Stream::download(void* to, vl_binding from, std::size_t bytes) {
  if (device_.is_host()) {
    std::memcpy(to, backend::address(from), bytes);
    return;
  }
  const auto held = lock();
  device_.check(device_.api.download(device_.handle, handle_, to, from, bytes));
}

void Stream::wait() {
  if (!device_.is_host()) device_.check(device_.api.host_wait(record(handle_).get()));
}

void Stream::wait_quietly() noexcept try { wait(); } catch (const Error& error) {
  log_line(LogLevel::debug, "{}", error.what());
}

void Stream::follow(void* native) {
  if (device_.is_host() || native == nullptr) return;
  const auto held = lock();
  device_.check(device_.api.stream_wait(handle_, record(wrap(native).get()).get()));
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
