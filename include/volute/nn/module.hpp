// The base classes of all models.
#pragma once

#include <volute/nn/members.hpp>

#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace volute::nn {

/// A value and its dotted path, such as "layer1.0.conv1.weight".
template <class T>
using Named = Members::Named<T>;

struct LoadOptions {
  bool strict = true;  ///< If false, loads what fits and reports the rest, as fine-tuning needs.
};

/// The keys that load_state_dict could not use.
struct LoadReport {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
  std::vector<std::string> misshapen_keys;
};

/// Owns parameters, buffers and other modules, which VOLUTE_MEMBERS names. It can be moved but not copied.
class VOLUTE_API Module {
 public:
  Module() = default;
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  virtual ~Module();

  /// These go through the whole tree, in PyTorch's order, and list what is tied or shared once.
  [[nodiscard]] std::vector<Parameter> parameters() const;
  [[nodiscard]] std::vector<Named<Parameter>> named_parameters() const;
  [[nodiscard]] std::vector<Named<Buffer>> named_buffers() const;
  /// This module comes first, with an empty name.
  [[nodiscard]] std::vector<Named<Module*>> named_modules();
  /// Calls `visit` on each module in the tree that is a T.
  template <std::derived_from<Module> T = Module, class Visit>
  void apply(const Visit& visit) {
    for (const Named<Module*>& module : named_modules()) {
      if (auto* match = dynamic_cast<T*>(module.value)) visit(*match);
    }
  }

  /// Moves parameters, gradients and buffers. Ties and optimizers go on referring to the same parameters.
  void to(const Device& device);
  /// Converts those that are floating.
  void to(DType dtype);

  /// Sets the mode of the whole tree. Modules start in training mode.
  void train(bool on = true);
  void eval() { train(false); }
  [[nodiscard]] bool training() const { return training_; }
  /// Freezes or thaws every parameter.
  void set_requires_grad(bool required) const;
  /// Clears every gradient.
  void zero_grad() const;

  /// A snapshot of the parameters and buffers under PyTorch's keys. It copies nothing.
  [[nodiscard]] TensorMap state_dict() const;
  /// Takes values from any device and dtype. Of tied keys, one is enough. A strict load that finds missing, unexpected
  /// or misshapen keys throws one error that lists them all, and changes nothing. Only batch norm's
  /// num_batches_tracked may be left out.
  LoadReport load_state_dict(const TensorMap& state, const LoadOptions& options = {});

  /// Adds what VOLUTE_MEMBERS names. Override it, and call the base's, to name more members at run time.
  virtual void list_members(Members& members) const;
  /// What printing shows in brackets after the type's name.
  [[nodiscard]] virtual std::string settings() const { return {}; }

 private:
  friend struct Enlistment;
  using Lister = void (*)(const Module&, Members&);

  void enlist(Lister lister);

  std::vector<Lister> listers_;  // One for each class in the hierarchy that uses VOLUTE_MEMBERS.
  bool training_ = true;
};

/// Prints the tree of modules.
VOLUTE_API std::ostream& operator<<(std::ostream& out, const Module& module);

/// For VOLUTE_MEMBERS alone: constructing one tells a module how to list one class's members.
struct Enlistment {
  template <class Self, class List>
  Enlistment(Self* self, List /*list*/) {
    static_cast<Module*>(self)->enlist([](const Module& module, Members& members) {
      // A module that was moved out of a derived class has that class's lister, but not its members.
      if (const auto* whole = dynamic_cast<const Self*>(&module)) List{}(*whole, members);
    });
  }
};

/// A module from one tensor to one tensor. Override forward, and call the layer itself.
class VOLUTE_API Layer : public Module {
 public:
  /// A defined result replaces the input.
  using PreHook = std::function<Tensor(const Tensor& input)>;
  /// A defined result replaces the output.
  using Hook = std::function<Tensor(const Tensor& input, const Tensor& output)>;

  /// Runs forward, with the hooks round it.
  Tensor operator()(const Tensor& x) const;
  virtual Tensor forward(const Tensor& x) const = 0;

  /// Hooks run in the order they were added. These return a function that removes the hook, which stays safe to call
  /// after the layer has moved or gone.
  std::function<void()> register_forward_pre_hook(PreHook hook);
  std::function<void()> register_forward_hook(Hook hook);

 private:
  struct Hooks;

  std::function<void()> add_hook(PreHook before, Hook after);

  std::shared_ptr<Hooks> hooks_;
};

}  // namespace volute::nn
