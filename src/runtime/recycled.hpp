#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "runtime/settings.hpp"

namespace volute::runtime {

/// A base for a type that is made and dropped by the thousand in each step, which is more than malloc keeps at hand.
/// Each thread reuses the blocks that it has freed.
template <class T>
class Recycled {
 public:
  static void* operator new(std::size_t bytes) {
    Spares& own = spares;
    if (own.first == nullptr) {
      thread_local const Keeper keeper;
      return ::operator new(bytes);
    }
    ++own.room;
    return std::exchange(own.first, own.first->next);
  }

  static void operator delete(void* block) {
    Spares& own = spares;
    if (own.room == 0) return ::operator delete(block);
    --own.room;
    own.first = ::new (block) Spare{own.first};
  }

 private:
  friend T;
  Recycled() = default;

  struct Spare {
    Spare* next;
  };
  struct Spares {
    Spare* first;
    std::size_t room;
  };
  // The list outlives it, as objects can still be dropped while a thread ends.
  struct Keeper {
    Keeper() { spares.room = settings().debug_memory ? 0 : 8192; }
    ~Keeper() {
      spares.room = 0;
      while (spares.first != nullptr) ::operator delete(std::exchange(spares.first, spares.first->next));
    }
  };

  static inline thread_local constinit Spares spares{};
};

}  // namespace volute::runtime
