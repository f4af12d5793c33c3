// The primitives that are whole ops of a backend, which it may decline.
#include <algorithm>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"
#include "runtime/settings.hpp"
#include "runtime/task.hpp"

namespace volute::runtime {
namespace {

// An op whose tensors have their axes as backend.h lists them. Its result is row-major.
struct Call {
  vl_op op{};
  std::vector<Tensor> inputs;
  Shape shape;
  DType dtype = DType::f32;
  Tensor* taps = nullptr;
};

bool supported(const Call& call) {
  DeviceState& device = value_of(call.inputs[0]).device;
  if (call.op.kind == VL_RESAMPLE && device.info.resamples == 0) return false;
  Hash key;
  add_parameters(key.add(settings().fingerprint()).add_each(call.shape), call.op);
  for (const Tensor& input : call.inputs) key.add(view_of(input).geometry.hash, input.dtype());
  if (const auto known = device.supported.find(key.value())) return *known;

  Op op{call.op};
  int slot = 0;
  for (const Tensor& input : call.inputs) op.inputs.push_back(describe(layout_of(input), input.dtype(), slot++));
  if (call.op.kind == VL_SCATTER_ADD) op.inputs.pop_back();
  op.outputs.push_back(describe(row_major(call.shape), call.dtype, slot++));
  if (call.taps != nullptr) op.outputs.push_back(describe(row_major(call.shape), taps_dtype(call.op.pool), slot));
  const bool answer = !Task{{op}}.algorithms(device).empty();
  device.supported.put(key.value(), std::make_shared<bool>(answer));
  return answer;
}

Tensor submit(const Call& call);

Tensor fall_back(Call call) {
  const Device device = call.inputs[0].device();
  const char* name = name_of(call.op.kind);
  require(settings().allow_fallback && device.backend() != "reference",
          "{}: {} cannot do this with a {} result of shape {}", name, device, call.dtype, call.shape);
  const Device other = device == Device() ? Device("reference") : Device();
  ++device.state().counts.fallback_ops;
  if (!device.state().has_fallen_back[call.op.kind].exchange(true)) {
    log_line(LogLevel::warning, "{}: {} cannot do this in {}, so it runs on {}", name, device, call.dtype, other);
  }
  for (Tensor& input : call.inputs) input = transfer(input, other);
  const Tensor result = submit(call);
  if (call.taps != nullptr) *call.taps = transfer(*call.taps, device);
  return transfer(result, device);
}

Tensor submit(const Call& call) {
  DeviceState& device = value_of(call.inputs[0]).device;
  for (const Tensor& input : call.inputs) expect_one_device(name_of(call.op.kind), call.inputs[0], input);
  const Layout layout = row_major(call.shape);
  if (call.shape.numel() == 0 || std::ranges::any_of(call.inputs, [](const Tensor& x) { return x.numel() == 0; })) {
    if (call.taps != nullptr) *call.taps = fill(Literal{0}, layout, taps_dtype(call.op.pool), Device(device));
    if (call.inputs.size() == 3 && call.op.kind != VL_RESAMPLE)
      return arrange(call.inputs[2], layout, call.dtype);  // A bias, or a scatter's base.
    return fill(Literal{0}, layout, call.dtype, Device(device));
  }
  if (!supported(call)) return fall_back(call);
  const ThreadState& thread = this_thread();
  const bool constant =
      !thread.grad_enabled && !thread.in_backward && call.inputs.size() > 1 && value_of(call.inputs[1]).serial != 0;
  const std::vector<Use> uses(call.inputs.begin(), call.inputs.end());
  const Form form{.kind = RecordKind::op, .result = call.dtype, .constant_weight = constant};
  return Queue::of(device).append(form, layout, uses, &call.op, call.taps);
}

Tensor permute(const Tensor& x, const Ints& order) { return view(x, permuted(layout_of(x), order)); }

// Whether the core must compose a call, whose tensors were all permuted by `order`, from other ops.
bool needs_lowering(Call call, const Ints& order) {
  if (call.shape.numel() == 0 || call.inputs[0].numel() == 0 || call.inputs[1].numel() == 0) return false;
  call.shape = permuted(row_major(call.shape), order).shape;
  if (supported(call)) return false;
  ++value_of(call.inputs[0]).device.counts.lowered_ops;
  return true;
}

// Runs a call whose tensors were all permuted by `order`, and gives its result the caller's axes again.
Tensor in_order(Call call, const Ints& order) {
  const Layout layout = dense(call.shape, order);
  call.shape = permuted(layout, order).shape;
  const Tensor result = submit(call);
  if (call.taps != nullptr) *call.taps = view(*call.taps, layout);
  return view(result, {layout.shape, layout.strides, layout_of(result).offset});
}

Ints channels_last_order(int rank) {
  Ints order{0};
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  if (rank > 1) order.push_back(1);
  return order;
}

// x as convolution and pooling take it: dense and aligned, with its channels as the last axis.
Tensor spatial(const Tensor& x) {
  const Layout given = permuted(layout_of(x), channels_last_order(x.rank()));
  const Layout wanted = row_major(given.shape);
  if (same_steps(given, wanted) && is_aligned(given.offset, x.dtype()))
    return view(x, {wanted.shape, wanted.strides, given.offset});
  return copy(view(x, given), wanted, x.dtype());
}

// x with a stride of 1 along one of its last two axes. Axes of size 1 get the strides that libraries expect.
Tensor matrices(const Tensor& x) {
  Layout layout = layout_of(x);
  const Shape& shape = layout.shape;
  Ints& strides = layout.strides;
  for (const auto& [inner, outer] : {std::pair(2, 1), std::pair(1, 2)}) {
    const bool lines =
        (shape[inner] == 1 || strides[inner] == 1) && (shape[outer] == 1 || strides[outer] >= shape[inner]);
    if (!lines || (shape[0] > 1 && strides[0] < 0)) continue;
    strides[inner] = 1;
    if (shape[outer] == 1) strides[outer] = shape[inner];
    if (shape[0] == 1) strides[0] = shape[outer] * strides[outer];
    return view(x, layout);
  }
  return copy(x, row_major(shape), x.dtype());
}

// An op along an axis, with all axes in the memory order of `model`.
Tensor along(vl_op op, int axis, const Tensor& model, std::vector<Tensor> inputs, const Shape& shape, DType dtype) {
  const Ints order = memory_order(layout_of(model));
  op.axis = static_cast<std::int32_t>(std::ranges::find(order, axis) - order.begin());
  for (Tensor& input : inputs) input = permute(input, order);
  return in_order({op, std::move(inputs), shape, dtype}, order);
}

// Where there is an index for each element, turning x round costs less than reading one of them across the grain.
Tensor ordered_like(const Tensor& x, const Tensor& index) {
  if (x.numel() < 4096 || view_of(index).geometry.footprint < x.numel()) return x;
  const Ints order = memory_order(layout_of(index));
  return order == memory_order(layout_of(x)) ? x : copy(x, dense(x.shape(), order), x.dtype());
}

vl_op op_of(vl_op_kind kind) {
  vl_op op{};
  op.kind = kind;
  return op;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias) {
  Call call{op_of(VL_MATMUL), {matrices(a), matrices(b)}, {a.size(0), a.size(1), b.size(2)}, a.dtype()};
  if (bias.defined()) call.inputs.push_back(spatial(bias));
  return submit(call);
}

Tensor conv(vl_op_kind kind, const vl_conv& conv, std::initializer_list<Tensor> inputs, const Shape& result,
            const std::function<Tensor()>& lower) {
  Call call{op_of(kind), {}, result, inputs.begin()->dtype()};
  call.op.conv = conv;
  for (const Tensor& input : inputs) {
    if (input.defined()) call.inputs.push_back(spatial(input));
  }
  const Ints order = channels_last_order(result.size());
  if (lower && needs_lowering(call, order)) return arrange(lower(), channels_last(result), call.dtype);
  return in_order(std::move(call), order);
}

std::pair<Tensor, Tensor> pool(const vl_pool& pool, const Tensor& x, const Shape& result) {
  Tensor taps;
  Call call{op_of(VL_POOL), {spatial(x)}, result, x.dtype(), pool.mode == VL_POOL_MAX ? &taps : nullptr};
  call.op.pool = pool;
  Tensor y = in_order(std::move(call), channels_last_order(result.size()));
  return {std::move(y), std::move(taps)};
}

Tensor pool_grad(const vl_pool& pool, const Tensor& dy, const Tensor& taps, const Shape& result) {
  Call call{op_of(VL_POOL_GRAD), {spatial(dy)}, result, dy.dtype()};
  call.op.pool = pool;
  if (taps.defined()) call.inputs.push_back(spatial(taps));
  return in_order(std::move(call), channels_last_order(result.size()));
}

Tensor resample(const Tensor& x, const Tensor& bands, const Tensor& weights, const Shape& result) {
  Call call{op_of(VL_RESAMPLE), {spatial(x), bands, weights}, result, x.dtype()};
  const Ints order = channels_last_order(result.size());
  return needs_lowering(call, order) ? Tensor() : in_order(std::move(call), order);
}

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  const Tensor source = ordered_like(x, index);
  return along(op_of(VL_GATHER), axis, source, {source, index}, index.shape(), x.dtype());
}

Tensor scatter_add(const Tensor& base, int axis, const Tensor& index, const Tensor& values) {
  const Tensor x = ordered_like(values, index);
  const Tensor target = copy(base, dense(base.shape(), memory_order(layout_of(x))), base.dtype());
  return along(op_of(VL_SCATTER_ADD), axis, x, {x, index, target}, base.shape(), base.dtype());
}

Tensor cumsum(const Tensor& x, int axis) { return along(op_of(VL_CUMSUM), axis, x, {x}, x.shape(), x.dtype()); }

Tensor argsort(const Tensor& x, int axis, bool descending, std::int64_t count) {
  vl_op op = op_of(VL_ARGSORT);
  op.descending = static_cast<std::int32_t>(descending);
  Shape shape = x.shape();
  shape[axis] = count;
  return along(op, axis, x, {x}, shape, DType::i64);
}

Tensor derived(std::uint64_t tag, std::initializer_list<Tensor> sources, const std::function<Tensor()>& compute) {
  Hash key = Hash().add(tag);
  for (const Tensor& source : sources) {
    if (!source.defined()) {
      key.add(0);
      continue;
    }
    const auto& [value, geometry] = view_of(source);
    if (value->serial == 0) return compute();
    key.add(value->serial.load(), geometry.hash, geometry.layout.offset);
  }
  Value& owner = value_of(*sources.begin());
  Tensor known = owner.find_derivative(key.value()).tensor;
  if (known.defined() && (value_of(known).pending || !value_of(known).failure)) return known;
  Tensor result = compute();
  // A result that is stable already is one of the sources, and must not be kept alive by itself.
  if (value_of(result).serial != 0) return result;
  value_of(result).make_stable();
  owner.add_derivative({key.value(), make_tensor(view_of(result)), nullptr});
  return result;
}

Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  constexpr const char* op = "batch_norm";
  const auto leading = [](const Tensor& values, int rank) {
    Shape shape = Shape::filled(rank, 1);
    shape[0] = values.numel();
    return view(values, *reshaped(layout_of(values), shape));
  };
  const DType dtype = x.dtype();
  Queue& queue = Queue::of(value_of(x).device);
  const auto made = queue.unread_op(value_of(x));
  Tensor plain = map(op, VL_FMA, dtype, {x, scale, shift});
  if (!made || made->op.kind != VL_CONV_FORWARD || layout_of(x) != channels_last(x.shape()) ||
      x.numel() != value_of(x).count || x.size(1) != made->op.conv.out_channels ||
      value_of(made->inputs[1]).serial == 0 || value_of(scale).serial == 0) {
    return plain;
  }
  const Tensor& weight = made->inputs[1];
  const Tensor& bias = made->inputs[2];
  constexpr std::uint64_t tag = 0x666F6C64;  // "fold"
  const Tensor new_weight =
      derived(tag, {scale, weight}, [&] { return map(op, VL_MUL, dtype, {weight, leading(scale, weight.rank())}); });
  const Tensor new_bias = derived(tag + static_cast<std::uint64_t>(dtype) + 1, {shift, scale, bias}, [&] {
    const Tensor flat = leading(shift, 1);
    return bias.defined() ? map(op, VL_FMA, dtype, {bias, leading(scale, 1), flat})
                          : copy(flat, row_major(flat.shape()), dtype);
  });
  const Tensor folded = submit({made->op, {made->inputs[0], new_weight, new_bias}, made->shape, dtype});
  std::array<Use, 3> uses{x, plain, folded};
  uses[2].geometry = uses[0].geometry;
  return queue.append({.kind = RecordKind::choice, .dtype = dtype, .result = dtype}, view_of(x).geometry, uses);
}

}  // namespace volute::runtime
