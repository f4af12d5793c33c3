#include <volute/nn/containers.hpp>

#include <algorithm>

#include "nn/common.hpp"

namespace volute::nn {

Lambda::Lambda(std::function<Tensor(const Tensor&)> function, std::string settings)
    : function_(std::move(function)), settings_(std::move(settings)) {}

Tensor Lambda::forward(const Tensor& x) const { return function_(x); }

Tensor Sequential::forward(const Tensor& x) const {
  Tensor y = x;
  for (const auto& [name, layer] : layers_) y = (*layer)(y);
  return y;
}

void Sequential::list_members(Members& members) const {
  for (const auto& [name, layer] : layers_) members.add(name, layer);
  Layer::list_members(members);
}

void Sequential::append(std::string name, std::shared_ptr<Layer> layer) {
  require(layer != nullptr, "Sequential: the layer \"{}\" is null", name);
  require(!std::ranges::contains(layers_, name, &Named<std::shared_ptr<Layer>>::name),
          "Sequential: there is a layer named \"{}\" already", name);
  layers_.push_back({std::move(name), std::move(layer)});
}

Layer& Sequential::find(std::size_t index) const {
  require(index < size(), "Sequential: there is no layer {} among {}", index, size());
  return *layers_[index].value;
}

Layer& Sequential::find(const std::string& name) const {
  const auto found = std::ranges::find(layers_, name, &Named<std::shared_ptr<Layer>>::name);
  require(found != layers_.end(), "Sequential: there is no layer named \"{}\"", name);
  return *found->value;
}

void Sequential::refuse_type(const Layer& layer) {
  fail("Sequential: the layer is a {}, which is not the type that was asked for", type_name(layer));
}

}  // namespace volute::nn
