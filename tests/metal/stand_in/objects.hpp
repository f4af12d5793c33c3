// The stand-in's Objective-C runtime: classes, counted objects, and refusals.
#pragma once

#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <typeindex>
#include <utility>
#include <vector>

#include "api.hpp"

struct objc_object {};

namespace stand_in {

namespace api = volute::metal::api;
using api::Int;
using api::UInt;
using volute::metal::Id;
using Sizes = std::vector<Int>;

/// What would be a failed assertion, a crash or a wrong result on a Mac.
struct Refusal : std::logic_error {
  using std::logic_error::logic_error;
};

/// Throws a Refusal and counts it, so that one which a caller swallows still fails the process at its end.
[[noreturn]] void refuse(const std::string& reason);
inline void expect(bool holds, const char* otherwise) {
  if (!holds) refuse(otherwise);
}
/// The number of refusals since the last call.
int take_refusals();

/// The class of each object that is alive, and how many there have ever been.
std::vector<std::string> live_objects();
Int objects_made();

struct Object : objc_object {
  explicit Object(const char* class_name);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  const char* class_name;
  std::atomic<int> retains = 1;
};

/// Gives T its class's name. The instance of a protocol goes by the protocol's.
template <class T>
class Instance : public Object {
  friend T;
  Instance() : Object(T::name) {}
};

/// Refuses nil, and an object that has been freed.
Object& alive(Id object);

template <class T>
T& as(Id object) {
  T* result = dynamic_cast<T*>(&alive(object));
  if (result == nullptr) refuse(std::string("an ") + alive(object).class_name + " was given for an " + T::name);
  return *result;
}

/// A new object that the innermost pool owns.
template <class T>
T& autoreleased() {
  return static_cast<T&>(*objc_autorelease(new T));
}

/// A strong reference.
template <class T>
class Ref {
 public:
  Ref() = default;
  Ref(T& object) : object_(&object) {}
  T& operator*() const { return static_cast<T&>(*static_cast<Id>(object_)); }
  T* operator->() const { return &**this; }

 private:
  volute::metal::Retained object_;
};

struct Array : Instance<Array> {
  static constexpr const char* name = "NSArray";
  std::vector<volute::metal::Retained> items;
};

struct Dictionary : Instance<Dictionary> {
  static constexpr const char* name = "NSDictionary";
  Ref<Array> keys;
  Ref<Array> values;
};

struct Data : Instance<Data> {
  static constexpr const char* name = "NSData";
  std::string bytes;
};

struct String : Instance<String> {
  static constexpr const char* name = "NSString";
  std::string text;
};

Id string(const std::string& text);
/// An NSArray of NSNumbers.
Sizes numbers(const Array& array);

/// The receiver of a class method.
struct Class : objc_object {
  Class* meta = nullptr;
  Object* (*allocate)() = nullptr;
};

Class& class_named(const std::string& name);

namespace detail {

void add_method(Class& owner, const char* selector, std::type_index signature, void (*function)());

// A parameter that is a reference stands for an object of that class.
template <class T>
using Wire = std::conditional_t<std::is_reference_v<T>, Id, T>;

template <class T>
T unpack(Wire<T> argument) {
  if constexpr (std::is_same_v<T, Class&>) {
    return static_cast<Class&>(*argument);
  } else if constexpr (std::is_reference_v<T>) {
    return as<std::remove_cvref_t<T>>(argument);
  } else {
    return argument;
  }
}

template <class Body, class Result, class Self, class... Parameters>
void define(Class& owner, const char* selector, Result (Body::*)(Self, Parameters...) const) {
  const auto function = +[](Id self, objc_selector*, Wire<Parameters>... arguments) -> Result {
    return Body()(unpack<Self>(self), unpack<Parameters>(arguments)...);
  };
  add_method(std::is_same_v<Self, Class&> ? *owner.meta : owner, selector, typeid(Result(Wire<Parameters>...)),
             reinterpret_cast<void (*)()>(function));
}

}  // namespace detail

/// Makes a lambda a method of T. Its first parameter is the receiver: a T, or a Class for a class method.
template <class T, class Body>
void define(const char* selector, Body /*body*/) {
  Class& owner = class_named(T::name);
  owner.allocate = []() -> Object* { return new T; };
  detail::define<Body>(owner, selector, &Body::operator());
}

/// The selector that this thread sent last, for a lambda that serves several.
const std::string& current_selector();

void define_foundation();
void define_metal();
void define_graph();
void define_elementwise_ops();
void define_indexing_ops();
void define_products();

}  // namespace stand_in
