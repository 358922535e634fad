// An ordered map that is copied in constant time.

#ifndef COMMON_BASE_PERSISTENT_MAP_H_
#define COMMON_BASE_PERSISTENT_MAP_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <utility>

namespace sm4d {

// An AVL tree of immutable nodes, which copies share. A change makes new nodes
// along one path, so threads may read other copies meanwhile. It reads like a
// const std::map. A change invalidates this copy's iterators.
template <typename Key, typename Value>
class PersistentMap {
  struct Node;
  using Link = std::shared_ptr<const Node>;

 public:
  using value_type = std::pair<const Key, Value>;

  // Each step is a search from the root.
  class Iterator {
   public:
    using value_type = PersistentMap::value_type;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const PersistentMap* map, const value_type* entry)
        : map_(map), entry_(entry) {}

    const value_type& operator*() const { return *entry_; }
    const value_type* operator->() const { return entry_; }
    Iterator& operator++() { return *this = map_->upper_bound(entry_->first); }
    Iterator operator++(int) {
      return std::exchange(*this, map_->upper_bound(entry_->first));
    }
    bool operator==(const Iterator& other) const {
      return entry_ == other.entry_;
    }

   private:
    const PersistentMap* map_ = nullptr;
    const value_type* entry_ = nullptr;
  };

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Iterator begin() const {
    return First([](const Key&) { return true; });
  }
  Iterator end() const { return {}; }
  Iterator lower_bound(const auto& key) const {
    return First([&](const Key& held) { return !(held < key); });
  }
  Iterator upper_bound(const auto& key) const {
    return First([&](const Key& held) { return key < held; });
  }
  Iterator find(const auto& key) const {
    const Iterator found = lower_bound(key);
    return found != end() && found->first == key ? found : end();
  }
  bool contains(const auto& key) const { return find(key) != end(); }

  // Adds the entry, or replaces the one with that key.
  void Put(Key key, Value value = {}) {
    root_ = With(root_, std::make_shared<const value_type>(std::move(key),
                                                           std::move(value)));
  }
  void Erase(const Key& key) {
    if (!contains(key)) return;
    root_ = Without(root_, key);
    --size_;
  }

 private:
  using Entry = std::shared_ptr<const value_type>;
  // The lesser keys, then the greater.
  using Children = std::array<Link, 2>;

  struct Node {
    Entry entry;
    Children children;
    int height;
  };

  // The first whose key passes `test`, which all later ones pass too.
  Iterator First(const auto& test) const {
    const value_type* found = nullptr;
    for (const Node* node = root_.get(); node != nullptr;) {
      const bool passes = test(node->entry->first);
      if (passes) found = node->entry.get();
      node = node->children[passes ? 0 : 1].get();
    }
    return {this, found};
  }

  static int HeightOf(const Link& node) { return node ? node->height : 0; }

  // `near` is the child on `side`.
  static Link Join(Entry entry, int side, Link near, Link far) {
    const int height = 1 + std::max(HeightOf(near), HeightOf(far));
    if (side == 1) near.swap(far);
    return std::make_shared<const Node>(
        Node{std::move(entry), {std::move(near), std::move(far)}, height});
  }

  // The same, for children whose heights may differ by two.
  static Link Balance(Entry entry, int side, Link near, Link far) {
    if (HeightOf(near) < HeightOf(far)) {
      near.swap(far);
      side = 1 - side;
    }
    if (HeightOf(near) <= HeightOf(far) + 1) {
      return Join(std::move(entry), side, std::move(near), std::move(far));
    }
    const Link& outer = near->children[side];
    const Link& inner = near->children[1 - side];
    if (HeightOf(outer) >= HeightOf(inner)) {
      return Join(near->entry, side, outer, Join(entry, side, inner, far));
    }
    return Join(inner->entry, side,
                Join(near->entry, side, outer, inner->children[side]),
                Join(entry, side, inner->children[1 - side], far));
  }

  Link With(const Link& node, const Entry& entry) {
    if (node == nullptr) {
      ++size_;
      return Join(entry, 0, nullptr, nullptr);
    }
    const Children& children = node->children;
    if (entry->first == node->entry->first) {
      return Join(entry, 0, children[0], children[1]);
    }
    const int side = entry->first < node->entry->first ? 0 : 1;
    return Balance(node->entry, side, With(children[side], entry),
                   children[1 - side]);
  }

  // `key` is there.
  static Link Without(const Link& node, const Key& key) {
    const Children& children = node->children;
    if (key != node->entry->first) {
      const int side = key < node->entry->first ? 0 : 1;
      return Balance(node->entry, side, Without(children[side], key),
                     children[1 - side]);
    }
    const Node* next = children[1].get();
    if (next == nullptr) return children[0];
    while (next->children[0] != nullptr) next = next->children[0].get();
    return Balance(next->entry, 1, Without(children[1], next->entry->first),
                   children[0]);
  }

  Link root_;
  size_t size_ = 0;
};

}  // namespace sm4d

#endif  // COMMON_BASE_PERSISTENT_MAP_H_
