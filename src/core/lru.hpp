#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace volute {

/// A thread-safe cache by fingerprint. When its entries weigh more than the budget, the least recently used go.
template <class T>
class Lru {
 public:
  explicit Lru(std::size_t budget) : budget_(budget) {}

  /// Null if there is none.
  std::shared_ptr<T> find(std::uint64_t key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->item;
  }

  /// Replaces any entry with that key. A null item makes later finds miss.
  void put(std::uint64_t key, std::shared_ptr<T> item, std::size_t weight = 1) {
    const std::scoped_lock lock(mutex_);
    remove(key);
    while (weight_ + weight > budget_ && !entries_.empty()) remove(entries_.back().key);
    entries_.push_front({key, std::move(item), weight});
    index_[key] = entries_.begin();
    weight_ += weight;
  }

 private:
  struct Entry {
    std::uint64_t key;
    std::shared_ptr<T> item;
    std::size_t weight;
  };

  void remove(std::uint64_t key) {
    if (const auto node = index_.extract(key)) {
      weight_ -= node.mapped()->weight;
      entries_.erase(node.mapped());
    }
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<std::uint64_t, typename std::list<Entry>::iterator> index_;
  std::size_t budget_;
  std::size_t weight_ = 0;
};

}  // namespace volute
