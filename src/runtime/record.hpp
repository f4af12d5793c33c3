// The primitives that all ops are made of. Each appends a record to this thread's queue and returns the pending result,
// which has no history. Callers check their arguments; these check only that devices match and shapes broadcast.
// Empty tensors, memory layouts that a backend cannot take, and ops that it declines are all dealt with here.
#pragma once

#include <volute/backend.h>
#include <volute/tensor.hpp>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "core/layout.hpp"

namespace volute::runtime {

const Layout& layout_of(const Tensor& x);
void expect_one_device(const char* op, const Tensor& a, const Tensor& b);
/// Other elements of the memory that x looks at. It costs nothing.
Tensor view(const Tensor& x, const Layout& layout);

/// A number that is part of an op's definition, such as ReLU's zero. It is compiled into kernels, where backends can
/// recognise it. Other numbers are passed at each launch, so that changing them compiles nothing.
struct Literal {
  Scalar number;
};

/// An operand of map. It borrows a tensor for the call.
struct Argument {
  Argument(const Tensor& value) : tensor(&value) {}
  Argument(const Operand& value)
      : tensor(value.number() ? nullptr : &value.tensor()), number(value.number().value_or(0)) {}
  Argument(Scalar value) : number(value) {}
  Argument(Literal value) : number(value.number), literal(true) {}

  const Tensor* tensor = nullptr;
  Scalar number = 0;
  bool literal = false;
};

/// One instruction over broadcast arguments, of which at least one is a tensor. They are converted to the class of
/// `dtype` (see backend.h), so a bf16 and an f32 tensor mix with no cast. The result has that dtype, or bool for a
/// comparison, and is dense in the memory order of its largest argument. `op` names the caller in errors.
Tensor map(const char* op, vl_opcode opcode, DType dtype, std::initializer_list<Argument> arguments);
/// x, broadcast to a dense layout and converted. It is x itself if that already fits.
Tensor arrange(const Tensor& x, const Layout& layout, DType dtype);
/// The same, but always a new value.
Tensor copy(const Tensor& x, const Layout& layout, DType dtype);
/// A number in every element of a dense layout.
Tensor fill(const Argument& number, const Layout& layout, DType dtype, const Device& device);
/// A dense tensor whose elements must all be overwritten by update() before any is read.
Tensor blank(const Layout& layout, DType dtype, const Device& device);
/// An i64 tensor, dense in `layout`, that holds the row-major place of each element. It takes no memory once fused.
Tensor indices(const Layout& layout, const Device& device);

/// A reduction instruction over the axes whose bits are set, which stay with size 1. x is converted to the class of
/// `dtype`, except by VL_ARGMAX, which takes one axis. Only sum, prod, mean and variance take an empty row.
Tensor reduce(vl_opcode opcode, const Tensor& x, std::uint32_t axes, DType dtype);

/// `base` with a region replaced by `values`, which are broadcast and converted. `region` makes the region's layout
/// from the layout of the whole result, as slicing does. It runs in place if the old value is dead.
Tensor update(const Tensor& base, const std::function<Layout(const Layout&)>& region, const Argument& values);
/// Writes a region of `target` in place, and uses it up: no other tensor may show its memory.
Tensor overwrite(const Tensor& target, const Layout& region, const Argument& values);

/// [B, M, K] times [B, K, N], plus a bias [N] if it is defined. All have one floating dtype and any strides.
Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias);

/// A convolution pass, on tensors in PyTorch's axis order and any layout, as backend.h lists them for `kind`.
/// The result is channels-last. `lower`, if given, computes it from other ops when the backend declines.
Tensor conv(vl_op_kind kind, const vl_conv& conv, std::initializer_list<Tensor> inputs, const Shape& result,
            const std::function<Tensor()>& lower = {});

/// Pooling's result, and for max pooling its taps, which cost nothing if they are dropped.
std::pair<Tensor, Tensor> pool(const vl_pool& pool, const Tensor& x, const Shape& result);
/// `taps` is undefined for averages.
Tensor pool_grad(const vl_pool& pool, const Tensor& dy, const Tensor& taps, const Shape& result);

/// VL_RESAMPLE on x [N, C, D, H, W]. The result is channels-last, or undefined if the backend declines.
Tensor resample(const Tensor& x, const Tensor& bands, const Tensor& weights, const Shape& result);

/// These work along an axis of tensors that have one rank and agree in size along the others; expand an index to fit.
/// Indices are i64 and are clamped, so pass a user's through check_indices.
Tensor gather(const Tensor& x, int axis, const Tensor& index);
Tensor scatter_add(const Tensor& base, int axis, const Tensor& index, const Tensor& values);
Tensor cumsum(const Tensor& x, int axis);
/// The first `count` indices of the stable order.
Tensor argsort(const Tensor& x, int axis, bool descending, std::int64_t count);

/// Has the device check that each index is in [0, size). If one is not, this thread's cell updates have no effect until
/// its next read from that device, which throws and names `op`, a string literal.
void check_indices(const char* op, const Tensor& index, std::int64_t size);
/// Whether the host can see at a glance that they are, which costs less than recording the check.
bool is_plainly_within(const Tensor& index, std::int64_t size);

/// Copies host memory in row-major order to a device.
Tensor upload(const void* data, const Shape& shape, DType dtype, const Device& device);
/// The same values on another device, in the same memory order.
Tensor transfer(const Tensor& x, const Device& device);

/// `compute()`, remembered for as long as the sources keep their values, so that inference casts or folds a weight only
/// once. `tag` tells apart what is derived from the same sources. Undefined sources are allowed, but not first.
/// Nothing is remembered unless every source is a cell's value or is itself remembered.
Tensor derived(std::uint64_t tag, std::initializer_list<Tensor> sources, const std::function<Tensor()>& compute);

/// `x * scale + shift` along axis 1, rounded to x's dtype, where scale and shift are [C, 1, ...] and come from
/// derived(). If x is a pending convolution that nothing else reads, they are folded into its weight and bias.
Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift);

/// Marks a call of a module. When the outermost one ends, the queue may be flushed, so that the same plans recur.
class ModuleCall {
 public:
  ModuleCall();
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;
  ~ModuleCall();

  /// Call it with the result in hand. Flushing can throw, so the destructor leaves that alone.
  void finish() const;
};

/// The state of the process-wide generator: VL_UNIFORM's second operand for a counter of 0.
std::int64_t random_state();
void set_random_state(std::int64_t state);
/// Takes the next `count` random numbers, and returns VL_UNIFORM's second operand for counters from 0 to count - 1.
std::int64_t take_random(std::int64_t count);

}  // namespace volute::runtime
