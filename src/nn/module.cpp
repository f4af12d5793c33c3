#include <cxxabi.h>
#include <volute/nn/module.hpp>

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <set>

#include "nn/common.hpp"
#include "runtime/record.hpp"

namespace volute::nn {
namespace {

std::string path(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + '.' + name;
}

Members members_of(const Module& module) {
  Members members;
  module.list_members(members);
  return members;
}

// Adds the whole tree's members, under every path that leads to them.
void collect(const Module& module, const std::string& prefix, Members& all) {
  all.modules.push_back({prefix, &module});
  const Members own = members_of(module);
  for (const auto& [name, value] : own.parameters) all.parameters.push_back({path(prefix, name), value});
  for (const auto& [name, value] : own.buffers) all.buffers.push_back({path(prefix, name), value});
  for (const auto& [name, value] : own.unsaved_buffers) all.unsaved_buffers.push_back({path(prefix, name), value});
  for (const auto& [name, child] : own.modules) collect(*child, path(prefix, name), all);
}

Members tree_of(const Module& module) {
  Members all;
  collect(module, {}, all);
  return all;
}

template <class Cell>
std::vector<Named<Cell>> each_once(std::vector<Named<Cell>> cells) {
  std::set<const void*> seen;
  std::erase_if(cells, [&](const Named<Cell>& cell) { return !seen.insert(cell.value.identity()).second; });
  return cells;
}

// All values are made before any is assigned, so that a failure changes nothing.
void convert(const Module& module, const std::function<Tensor(const Tensor&)>& change) {
  const NoGrad no_grad;
  const std::vector<Parameter> parameters = module.parameters();
  std::vector<std::pair<Buffer, Tensor>> values;
  std::vector<Tensor> grads;
  for (const Parameter& parameter : parameters) {
    values.emplace_back(parameter, change(parameter));
    grads.push_back(parameter.grad().defined() ? change(parameter.grad()) : Tensor());
  }
  for (const auto& [name, buffer] : module.named_buffers()) values.emplace_back(buffer, change(buffer));
  assign_all(values);
  for (std::size_t i = 0; i < parameters.size(); ++i) parameters[i].set_grad(grads[i]);
}

void print(std::ostream& out, const Module& module, std::size_t indent) {
  out << type_name(module) << '(' << module.settings();
  const Members members = members_of(module);
  for (const auto& [name, child] : members.modules) {
    out << '\n' << std::string(indent + 2, ' ') << '(' << name << "): ";
    print(out, *child, indent + 2);
  }
  if (!members.modules.empty()) out << '\n' << std::string(indent, ' ');
  out << ')';
}

}  // namespace

std::string type_name(const Module& module) {
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(typeid(module).name(), nullptr, nullptr, nullptr), std::free);
  std::string name = full ? full.get() : "Module";
  if (const std::size_t colon = name.rfind(':', name.find('<')); colon != std::string::npos) name.erase(0, colon + 1);
  // Conv<2> is known as Conv2d.
  if (name.size() > 3 && name.find('<') == name.size() - 3)
    name = name.substr(0, name.size() - 3) + name[name.size() - 2] + 'd';
  return name;
}

std::vector<Named<Buffer>> saved_cells(const Module& module) {
  Members all = tree_of(module);
  for (const auto& [name, parameter] : all.parameters) all.buffers.push_back({name, parameter});
  return all.buffers;
}

std::string Members::take_name(std::string_view& names) {
  const std::size_t end = std::min(names.find(','), names.size());
  std::string name(names.substr(0, end));
  names.remove_prefix(std::min(end + 1, names.size()));
  std::erase(name, ' ');
  if (name.ends_with('_')) name.pop_back();
  return name;
}

Module::Module(Module&& other) noexcept = default;
Module& Module::operator=(Module&& other) noexcept = default;
Module::~Module() = default;

void Module::enlist(Lister lister) {
  if (!std::ranges::contains(listers_, lister)) listers_.push_back(lister);
}

void Module::list_members(Members& members) const {
  for (const Lister lister : listers_) lister(*this, members);
}

std::vector<Parameter> Module::parameters() const {
  std::vector<Parameter> result;
  for (const auto& [name, parameter] : named_parameters()) result.push_back(parameter);
  return result;
}

std::vector<Named<Parameter>> Module::named_parameters() const { return each_once(tree_of(*this).parameters); }

std::vector<Named<Buffer>> Module::named_buffers() const {
  Members all = tree_of(*this);
  all.buffers.insert(all.buffers.end(), all.unsaved_buffers.begin(), all.unsaved_buffers.end());
  return each_once(all.buffers);
}

std::vector<Named<Module*>> Module::named_modules() {
  std::vector<Named<Module*>> result;
  std::set<const Module*> seen;
  for (const auto& [name, module] : tree_of(*this).modules) {
    if (seen.insert(module).second) result.push_back({name, const_cast<Module*>(module)});
  }
  return result;
}

void Module::to(const Device& device) {
  convert(*this, [&](const Tensor& x) { return x.to(device); });
}

void Module::to(DType dtype) {
  require(is_floating(dtype), "to: a module needs a floating dtype, not {}", dtype);
  convert(*this, [&](const Tensor& x) { return is_floating(x.dtype()) ? x.to(dtype) : x; });
}

void Module::train(bool on) {
  for (const auto& [name, module] : named_modules()) module->training_ = on;
}

void Module::set_requires_grad(bool required) const {
  for (const Parameter& parameter : parameters()) parameter.set_requires_grad(required);
}

void Module::zero_grad() const {
  for (const Parameter& parameter : parameters()) parameter.set_grad({});
}

TensorMap Module::state_dict() const {
  TensorMap state;
  for (const auto& [name, cell] : saved_cells(*this)) {
    require(state.emplace(name, cell.value().detach()).second, "state_dict: two members are named \"{}\"", name);
  }
  return state;
}

LoadReport Module::load_state_dict(const TensorMap& state, const LoadOptions& options) {
  std::vector<Named<Buffer>> cells = saved_cells(*this);
  // Many published weights are older than this counter, and PyTorch loads them.
  std::erase_if(cells, [&](const Named<Buffer>& cell) {
    return cell.name.ends_with("num_batches_tracked") && !state.contains(cell.name);
  });
  return load_cells(cells, state, options.strict);
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  print(out, module, 0);
  return out;
}

struct Layer::Hooks {
  struct Entry {
    PreHook before;
    Hook after;
  };
  std::vector<std::shared_ptr<Entry>> entries;
};

Tensor Layer::operator()(const Tensor& x) const {
  const runtime::ModuleCall call;
  const auto replace = [](Tensor& value, Tensor other) {
    if (other.defined()) value = std::move(other);
  };
  // A copy, as a hook may remove itself.
  const auto hooks = hooks_ ? hooks_->entries : decltype(hooks_->entries)();
  Tensor input = x;
  for (const auto& hook : hooks) {
    if (hook->before) replace(input, hook->before(input));
  }
  Tensor output = forward(input);
  for (const auto& hook : hooks) {
    if (hook->after) replace(output, hook->after(input, output));
  }
  call.finish();
  return output;
}

std::function<void()> Layer::register_forward_pre_hook(PreHook hook) { return add_hook(std::move(hook), {}); }
std::function<void()> Layer::register_forward_hook(Hook hook) { return add_hook({}, std::move(hook)); }

std::function<void()> Layer::add_hook(PreHook before, Hook after) {
  if (!hooks_) hooks_ = std::make_shared<Hooks>();
  hooks_->entries.push_back(std::make_shared<Hooks::Entry>(Hooks::Entry{std::move(before), std::move(after)}));
  return [list = std::weak_ptr(hooks_), entry = std::weak_ptr(hooks_->entries.back())] {
    if (const auto hooks = list.lock()) std::erase(hooks->entries, entry.lock());
  };
}

}  // namespace volute::nn
