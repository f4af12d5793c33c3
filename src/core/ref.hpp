// Shared ownership with the count inside the object, where the runtime can read it to learn who else holds a value.
#pragma once

#include <atomic>
#include <utility>

namespace volute {

/// An object starts with one reference, which the first Ref takes over.
struct Counted {
  std::atomic<int> references = 1;

  void retain() { references.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] bool unique() const { return references.load(std::memory_order_acquire) == 1; }
  /// Whether that was the last reference. Most objects never have a second, and skip the atomic write.
  [[nodiscard]] bool release() { return unique() || references.fetch_sub(1, std::memory_order_acq_rel) == 1; }
};

/// T derives from Counted, and has a static destroy(T*).
template <class T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T* fresh) : object_(fresh) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr && object_->release()) T::destroy(object_);
  }

  [[nodiscard]] T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace volute
