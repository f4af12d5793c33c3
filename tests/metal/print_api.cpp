// Prints the backend's tables as JSON, with the types that the compiler sees as Objective-C encodings.
#include <cstdio>
#include <string>
#include <type_traits>

#include "api.hpp"

namespace {

using namespace volute::metal;
using namespace volute::metal::api;

template <class T>
std::string encoding() {
  if constexpr (std::is_enum_v<T>) {
    return encoding<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, Id>) {
    return "@";
  } else if constexpr (std::is_pointer_v<T>) {
    return "^" + encoding<std::remove_cv_t<std::remove_pointer_t<T>>>();
  } else {
    const std::pair<bool, const char*> codes[] = {
        {std::is_void_v<T>, "v"},         {std::is_same_v<T, bool>, "Z"},          {std::is_same_v<T, char>, "c"},
        {std::is_same_v<T, double>, "d"}, {std::is_same_v<T, std::uint32_t>, "I"}, {std::is_same_v<T, Int>, "q"},
        {std::is_same_v<T, UInt>, "Q"}};
    for (const auto& [matches, code] : codes) {
      if (matches) return code;
    }
    return "?";
  }
}

// An enumeration goes by its name as well, so that it cannot be mistaken for another of its width.
template <class T>
std::string type_name() {
#define VL_NAME_IF_SAME(type, name, value) \
  if (std::is_same_v<T, type>) return #type;
  VL_METAL_ENUMERATORS(VL_NAME_IF_SAME)
#undef VL_NAME_IF_SAME
  return "";
}

template <class T>
std::string described() {
  return "[\"" + encoding<T>() + "\", \"" + type_name<T>() + "\"]";
}

template <class Result, class... Arguments>
void print_message(const char* kind, const char* owner, const char* selector, const Method<Result(Arguments...)>&) {
  const std::string types = (described<Result>() + ... + (", " + described<Arguments>()));
  std::printf("{\"kind\": \"%s\", \"owner\": \"%s\", \"name\": \"%s\", \"types\": [%s]}\n", kind, owner, selector,
              types.c_str());
}

template <class Enum>
void print_enumerator(const char* name, Enum value) {
  std::printf("{\"kind\": \"Enumerator\", \"name\": \"%s\", \"value\": %lld, \"type\": %s}\n", name,
              static_cast<long long>(value), described<Enum>().c_str());
}

}  // namespace

int main() {
#define VL_PRINT_MESSAGE(kind, name, owner, selector, signature) print_message(#kind, owner, selector, api::name);
#define VL_PRINT_ENUMERATOR(type, name, value) print_enumerator(#name, api::name);
  VL_METAL_MESSAGES(VL_PRINT_MESSAGE)
  VL_METAL_ENUMERATORS(VL_PRINT_ENUMERATOR)
}
