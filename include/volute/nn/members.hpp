// How a module says what it owns.
#pragma once

#include <volute/cell.hpp>

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

/// Names a module's parameters, buffers and modules, once, in the class body. Those of base classes come first, by
/// themselves. A trailing underscore is left out of a name. Members::add lists the types that may be given.
#define VOLUTE_MEMBERS(...)                                                                      \
  /* NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each class lists its own. */ \
  void volute_list_members(::volute::nn::Members& volute_members) const {                        \
    volute_members.add_each(#__VA_ARGS__, __VA_ARGS__);                                          \
  }                                                                                              \
  ::volute::nn::Enlistment volute_enlistment{                                                    \
      this, [](const auto& volute_self, auto& volute_members) { volute_self.volute_list_members(volute_members); }};

namespace volute::nn {

class Module;

/// A buffer that moves with its module but stays out of the state_dict, such as a window or a mask.
struct UnsavedBuffer : Buffer {
  using Buffer::Buffer;
};

/// What one module owns directly, by name.
class VOLUTE_API Members {
 public:
  /// A member, and its name or dotted path.
  template <class T>
  struct Named {
    std::string name;
    T value;
  };

  std::vector<Named<Parameter>> parameters;
  std::vector<Named<Buffer>> buffers;
  std::vector<Named<Buffer>> unsaved_buffers;
  std::vector<Named<const Module*>> modules;

  /// Takes a parameter, buffer or module, or any nesting of optionals, pointers, sequences and maps with string keys
  /// that holds them. Elements are named "name.0" or "name.key". What is empty or undefined is skipped.
  template <class T>
  void add(const std::string& name, const T& member) {
    if constexpr (std::derived_from<T, Module>) {
      modules.push_back({name, &member});
    } else if constexpr (std::derived_from<T, Parameter>) {
      if (member.defined()) parameters.push_back({name, member});
    } else if constexpr (std::derived_from<T, Buffer>) {
      if (member.defined()) (std::derived_from<T, UnsavedBuffer> ? unsaved_buffers : buffers).push_back({name, member});
    } else if constexpr (requires { member.begin()->second; }) {
      for (const auto& [key, element] : member) add((name + '.').append(key), element);
    } else if constexpr (requires { member.begin(); }) {
      std::size_t index = 0;
      for (const auto& element : member) add(name + '.' + std::to_string(index++), element);
    } else {
      static_assert(requires { *member; }, "a member is a Parameter, a Buffer, a Module, or a container of them");
      if (member) add(name, *member);
    }
  }

  /// Adds members whose names are given as one comma-separated list.
  template <class... T>
  void add_each(std::string_view names, const T&... members) {
    (add(take_name(names), members), ...);
  }

 private:
  static std::string take_name(std::string_view& names);
};

}  // namespace volute::nn
