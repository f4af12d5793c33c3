#include "runtime/copier.hpp"

#include <volute/backend/task.hpp>

#include <algorithm>
#include <cstring>

#include "runtime/device_state.hpp"

namespace volute::runtime {

std::span<std::byte> Copier::stage(std::size_t bytes) {
  constexpr std::size_t stage_bytes = std::size_t{8} << 20;
  if (staged_bytes_ == stage_bytes) {
    stages_[stage_].emptied = device_.stream().record();
    stage_ = (stage_ + 1) % stages_.size();
    staged_bytes_ = 0;
    if (stages_[stage_].emptied) device_.check(device_.api.host_wait(stages_[stage_].emptied.get()));
  }
  void*& memory = stages_[stage_].memory;
  if (memory == nullptr) device_.check(device_.api.allocate_pinned(device_.handle, stage_bytes, &memory));
  const std::span room(static_cast<std::byte*>(memory) + staged_bytes_, std::min(bytes, stage_bytes - staged_bytes_));
  staged_bytes_ += (room.size() + 255) / 256 * 256;
  return room;
}

vl_stream* Copier::aside_after(vl_event& event) {
  if (aside_ == nullptr) device_.check(device_.api.create_stream(device_.handle, nullptr, &aside_));
  device_.check(device_.api.stream_wait(aside_, &event));
  return aside_;
}

void Copier::upload(Memory& to, const void* from, std::size_t bytes) {
  if (device_.is_host()) {
    std::memcpy(backend::address(to.at()), from, bytes);
    return;
  }
  Stream& stream = device_.stream();
  const auto held = stream.lock();
  const std::shared_ptr<vl_event> free = bytes >= least_overlapped_bytes ? stream.fence_after(to.quiet_from) : nullptr;
  for (std::size_t done = 0; done < bytes;) {
    const std::span<std::byte> part = stage(bytes - done);
    std::memcpy(part.data(), static_cast<const std::byte*>(from) + done, part.size());
    const auto aside = free ? std::unique_lock(aside_mutex_) : std::unique_lock<std::mutex>();
    vl_stream* const lane = free ? aside_after(*free) : stream.handle();
    device_.check(device_.api.upload(device_.handle, lane, to.at(done), part.data(), part.size()));
    if (free) stream.join(lane);
    to.quiet_from = ++device_.position;
    done += part.size();
  }
}

void Copier::download(void* to, const Memory& from, std::size_t offset, std::size_t bytes) {
  if (device_.is_host()) {
    std::memcpy(to, backend::address(from.at(offset)), bytes);
    return;
  }
  Stream& stream = device_.stream();
  auto held = stream.lock();
  const std::shared_ptr<vl_event> ready = stream.fence_after(from.quiet_from);
  if (ready) held.unlock();
  const auto aside = ready ? std::unique_lock(aside_mutex_) : std::unique_lock<std::mutex>();
  vl_stream* const lane = ready ? aside_after(*ready) : stream.handle();
  device_.check(device_.api.download(device_.handle, lane, to, from.at(offset), bytes));
}

}  // namespace volute::runtime
