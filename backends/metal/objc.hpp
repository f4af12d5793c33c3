// Typed Objective-C messages from plain C++.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

struct objc_object;
struct objc_selector;

// The runtime's functions, declared here so that no Apple header is needed. A class is an object too.
extern "C" {
objc_object* objc_getClass(const char* name);
objc_object* object_getClass(objc_object* object);
objc_selector* sel_registerName(const char* name);
bool class_respondsToSelector(objc_object* type, objc_selector* selector);
void (*class_getMethodImplementation(objc_object* type, objc_selector* selector))();
objc_object* objc_alloc(objc_object* type);
objc_object* objc_retain(objc_object* object);
void objc_release(objc_object* object);
objc_object* objc_autorelease(objc_object* object);
void* objc_autoreleasePoolPush();
void objc_autoreleasePoolPop(void* pool);
objc_object* MTLCreateSystemDefaultDevice();
}

namespace volute::metal {

using Id = objc_object*;

/// Every object that a message returns lives until the innermost Pool ends, unless a Retained keeps it.
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { objc_autoreleasePoolPop(token_); }

 private:
  void* token_ = objc_autoreleasePoolPush();
};

class Retained {
 public:
  Retained(Id object = nullptr) : object_(objc_retain(object)) {}
  Retained(const Retained& other) : Retained(other.object_) {}
  Retained& operator=(Retained other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Retained() { objc_release(object_); }

  operator Id() const { return object_; }

 private:
  Id object_;
};

template <class Signature>
class Method;

/// An instance method. Calling it through its exact type is what keeps arguments in the right registers.
template <class Result, class... Arguments>
class Method<Result(Arguments...)> {
 public:
  constexpr Method(const char* owner, const char* selector) : owner_(owner), selector_(selector) {}

  /// Throws where the method returns nil.
  Result operator()(Id receiver, Arguments... arguments) const {
    if constexpr (std::is_same_v<Result, Id>) {
      if (Id result = or_nil(receiver, arguments...)) return result;
      throw std::runtime_error(std::string("[") + owner_ + " " + selector_ + "] failed");
    } else {
      return send(receiver, arguments...);
    }
  }

  Id or_nil(Id receiver, Arguments... arguments) const {
    Id result = send(receiver, arguments...);
    return in_family("new") || in_family("init") ? objc_autorelease(result) : result;
  }

  /// Whether this system's class has the method.
  [[nodiscard]] bool exists() const { return class_respondsToSelector(owner(), sel_registerName(selector_)); }

 protected:
  [[nodiscard]] Id owner() const { return objc_getClass(owner_); }
  [[nodiscard]] bool in_family(std::string_view prefix) const {
    return std::string_view(selector_).starts_with(prefix);
  }

 private:
  Result send(Id receiver, Arguments... arguments) const {
    if (receiver == nullptr) throw std::logic_error(std::string(selector_) + " was sent to nil");
    objc_selector* selector = sel_registerName(selector_);
    using Function = Result (*)(Id, objc_selector*, Arguments...);
    const auto function =
        reinterpret_cast<Function>(class_getMethodImplementation(object_getClass(receiver), selector));
    return function(receiver, selector, arguments...);
  }

  const char* owner_;
  const char* selector_;
};

template <class Signature>
class Factory;

/// A class method that makes an object, or an initialiser, which is sent to a new instance.
template <class... Arguments>
class Factory<Id(Arguments...)> : public Method<Id(Arguments...)> {
 public:
  using Method<Id(Arguments...)>::Method;

  Id operator()(Arguments... arguments) const {
    Id receiver = this->in_family("init") ? objc_alloc(this->owner()) : this->owner();
    return Method<Id(Arguments...)>::operator()(receiver, arguments...);
  }
};

}  // namespace volute::metal
