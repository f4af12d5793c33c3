#include "objects.hpp"

#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

using stand_in::Id;

struct objc_selector {
  std::string name;
  std::unordered_map<Id, void (*)()> methods;  // By class.
};

namespace stand_in {
namespace {

// Never destroyed, since objects are counted after the static destructors have run.
struct Runtime {
  std::mutex mutex;
  std::unordered_set<Id> objects;
  Int made = 0;
  std::atomic<int> refusals = 0;
  // These two change only while the classes are being defined.
  std::map<std::string, Class, std::less<>> classes;
  std::map<std::string, objc_selector, std::less<>> selectors;
};

Runtime& runtime() {
  static Runtime& instance = *new Runtime;
  return instance;
}

Runtime& defined() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const auto part : {define_foundation, define_metal, define_graph, define_elementwise_ops, define_indexing_ops,
                            define_products}) {
      part();
    }
  });
  return runtime();
}

struct Pool {
  Pool* outer;
  std::vector<Id> objects;
};

thread_local Pool* innermost_pool = nullptr;
thread_local const objc_selector* last_selector = nullptr;

struct Number : Instance<Number> {
  static constexpr const char* name = "NSNumber";
  Int value = 0;
};

}  // namespace

void refuse(const std::string& reason) {
  ++runtime().refusals;
  throw Refusal("refused: " + reason + (last_selector != nullptr ? " (at " + last_selector->name + ")" : ""));
}

int take_refusals() { return runtime().refusals.exchange(0); }

std::vector<std::string> live_objects() {
  const std::scoped_lock lock(runtime().mutex);
  std::vector<std::string> names;
  for (Id object : runtime().objects) names.emplace_back(static_cast<Object*>(object)->class_name);
  return names;
}

Int objects_made() {
  const std::scoped_lock lock(runtime().mutex);
  return runtime().made;
}

Object::Object(const char* class_name) : class_name(class_name) {
  const std::scoped_lock lock(runtime().mutex);
  runtime().objects.insert(this);
  ++runtime().made;
}

Object::~Object() {
  const std::scoped_lock lock(runtime().mutex);
  runtime().objects.erase(this);
}

Object& alive(Id object) {
  const std::scoped_lock lock(runtime().mutex);
  expect(runtime().objects.contains(object), "an object is nil, or has been freed");
  return static_cast<Object&>(*object);
}

Id string(const std::string& text) {
  auto& result = autoreleased<String>();
  result.text = text;
  return &result;
}

Sizes numbers(const Array& array) {
  Sizes result;
  for (Id item : array.items) result.push_back(as<Number>(item).value);
  return result;
}

Class& class_named(const std::string& name) {
  Class& result = runtime().classes[name];
  result.meta = &runtime().classes["+" + name];
  return result;
}

const std::string& current_selector() { return last_selector->name; }

void detail::add_method(Class& owner, const char* selector, std::type_index signature, void (*function)()) {
  using namespace api;
#define VL_SIGNATURE(kind, name, owner, selector, signature) {selector, typeid(signature)},
  static const std::map<std::string, std::type_index> table{VL_METAL_MESSAGES(VL_SIGNATURE)};
#undef VL_SIGNATURE
  const auto row = table.find(selector);
  if (row != table.end() && row->second != signature) refuse(std::string("the table has other types for ") + selector);
  runtime().selectors[selector].name = selector;
  runtime().selectors[selector].methods[&owner] = function;
}

void define_foundation() {
  define<Number>("numberWithLongLong:", [](Class&, Int value) -> Id {
    auto& number = autoreleased<Number>();
    number.value = value;
    return &number;
  });
  define<Array>("arrayWithObjects:count:", [](Class&, const Id* objects, UInt count) -> Id {
    auto& array = autoreleased<Array>();
    for (UInt i = 0; i < count; ++i) array.items.emplace_back(&alive(objects[i]));
    return &array;
  });
  define<Array>("count", [](Array& array) -> UInt { return array.items.size(); });
  define<Array>("objectAtIndex:", [](Array& array, UInt index) -> Id {
    expect(index < array.items.size(), "the index is past the array's end");
    return array.items[index];
  });
  define<Dictionary>("dictionaryWithObjects:forKeys:", [](Class&, Array& values, Array& keys) -> Id {
    expect(keys.items.size() == values.items.size(), "the keys and objects differ in number");
    auto& dictionary = autoreleased<Dictionary>();
    dictionary.keys = keys;
    dictionary.values = values;
    return &dictionary;
  });
  define<Data>("dataWithBytes:length:", [](Class&, const void* bytes, UInt length) -> Id {
    auto& data = autoreleased<Data>();
    data.bytes.assign(static_cast<const char*>(bytes), length);
    return &data;
  });
  define<String>("UTF8String", [](String& text) { return text.text.c_str(); });
}

}  // namespace stand_in

Id objc_getClass(const char* name) {
  const auto found = stand_in::defined().classes.find(name);
  return found == stand_in::runtime().classes.end() ? nullptr : &found->second;
}

Id object_getClass(Id object) {
  for (auto& [name, type] : stand_in::defined().classes) {
    if (object == &type) return type.meta;
  }
  return objc_getClass(stand_in::alive(object).class_name);
}

objc_selector* sel_registerName(const char* name) {
  const auto found = stand_in::defined().selectors.find(name);
  if (found == stand_in::runtime().selectors.end()) stand_in::refuse(std::string("no class has the selector ") + name);
  return &found->second;
}

bool class_respondsToSelector(Id type, objc_selector* selector) { return selector->methods.contains(type); }

void (*class_getMethodImplementation(Id type, objc_selector* selector))() {
  stand_in::last_selector = selector;
  stand_in::expect(class_respondsToSelector(type, selector), "the receiver's class lacks the selector");
  return selector->methods.at(type);
}

Id objc_alloc(Id type) { return static_cast<stand_in::Class*>(type)->allocate(); }

Id objc_retain(Id object) {
  if (object != nullptr) ++stand_in::alive(object).retains;
  return object;
}

void objc_release(Id object) {
  if (object != nullptr && --stand_in::alive(object).retains == 0) delete static_cast<stand_in::Object*>(object);
}

Id objc_autorelease(Id object) {
  if (object == nullptr) return nullptr;
  stand_in::expect(stand_in::innermost_pool != nullptr, "an object was autoreleased with no pool in place");
  stand_in::innermost_pool->objects.push_back(object);
  return object;
}

void* objc_autoreleasePoolPush() { return stand_in::innermost_pool = new stand_in::Pool{stand_in::innermost_pool, {}}; }

void objc_autoreleasePoolPop(void* pool) {
  using stand_in::innermost_pool;
  stand_in::expect(pool == innermost_pool, "pools end out of order");
  for (Id object : innermost_pool->objects) objc_release(object);
  delete std::exchange(innermost_pool, innermost_pool->outer);
}
