// Layers that are made of other layers or of a plain function.
#pragma once

#include <volute/nn/module.hpp>

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace volute::nn {

/// A function with no parameters, as a layer.
class VOLUTE_API Lambda : public Layer {
 public:
  /// `settings` is what printing shows.
  explicit Lambda(std::function<Tensor(const Tensor&)> function, std::string settings = {});

  Tensor forward(const Tensor& x) const override;
  [[nodiscard]] std::string settings() const override { return settings_; }

 private:
  std::function<Tensor(const Tensor&)> function_;
  std::string settings_;
};

/// Runs layers one after another. They are named by their places, unless add gives a name.
class VOLUTE_API Sequential : public Layer {
 public:
  Sequential() = default;
  /// Takes what add takes. One Sequential alone is moved rather than nested; use add for that.
  template <class... Layers>
    requires(sizeof...(Layers) > 1 || (!std::same_as<Layers, Sequential> && ...))
  explicit Sequential(Layers... layers) {
    (add(std::move(layers)), ...);
  }

  /// Appends a layer, or a unique_ptr or shared_ptr to one.
  template <class T>
  void add(T layer) {
    add(std::to_string(size()), std::move(layer));
  }
  template <class T>
  void add(std::string name, T layer) {
    if constexpr (std::derived_from<T, Layer>) {
      append(std::move(name), std::make_shared<T>(std::move(layer)));
    } else {
      append(std::move(name), std::move(layer));
    }
  }

  [[nodiscard]] std::size_t size() const { return layers_.size(); }
  [[nodiscard]] Layer& operator[](std::size_t index) { return find(index); }
  [[nodiscard]] const Layer& operator[](std::size_t index) const { return find(index); }
  /// The layer at a place or with a name. Throws if there is none, or if it is not a T.
  template <std::derived_from<Layer> T = Layer, class Key>
  [[nodiscard]] T& at(const Key& key) const {
    Layer& layer = find(key);
    if (auto* match = dynamic_cast<T*>(&layer)) return *match;
    refuse_type(layer);
  }

  Tensor forward(const Tensor& x) const override;
  void list_members(Members& members) const override;

 private:
  void append(std::string name, std::shared_ptr<Layer> layer);
  [[nodiscard]] Layer& find(std::size_t index) const;
  [[nodiscard]] Layer& find(const std::string& name) const;
  [[noreturn]] static void refuse_type(const Layer& layer);

  std::vector<Named<std::shared_ptr<Layer>>> layers_;
};

}  // namespace volute::nn
