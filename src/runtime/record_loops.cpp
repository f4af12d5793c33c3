// The primitives that become maps and reductions.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "runtime/device_state.hpp"
#include "runtime/queue.hpp"
#include "runtime/record.hpp"

namespace volute::runtime {
namespace {

// A number is converted to the class of `dtype`.
Use use_of(const Argument& argument, DType dtype) {
  if (argument.tensor != nullptr) return *argument.tensor;
  Use use;
  use.kind = argument.literal ? InputKind::literal : InputKind::scalar;
  if (is_floating(dtype)) {
    use.number.f = argument.number.real();
  } else {
    use.number.i = dtype == DType::boolean ? std::int64_t{argument.number.real() != 0} : argument.number.integer();
  }
  return use;
}

Tensor record(const Form& form, const Geometry& geometry, DeviceState& device, std::span<const Use> uses) {
  if (geometry.footprint == 0) return allocate_tensor(geometry.layout, form.result, device);
  return Queue::of(device).append(form, geometry, uses);
}

Tensor cast(const Use& use, const Layout& layout, DType dtype, DeviceState& device) {
  return record({.dtype = dtype, .result = dtype}, Layout{layout.shape, layout.strides}, device, {&use, 1});
}

// Among operands of one size, which gives its order to the result. A mask is often made from indices alone, and has
// none of its own. Channels stay last, or a residual connection would carry its input's order through a whole model.
int claim_to_order(const Tensor& x) {
  const Layout& layout = layout_of(x);
  if (x.dtype() == DType::boolean) return 0;
  return layout.shape.size() > 2 && layout.shape[1] > 1 && layout.strides[1] == 1 ? 2 : 1;
}

}  // namespace

const Layout& layout_of(const Tensor& x) { return view_of(x).geometry.layout; }

Tensor view(const Tensor& x, const Layout& layout) { return Tensor(new TensorBody(view_of(x).value, layout)); }

void expect_one_device(const char* op, const Tensor& a, const Tensor& b) {
  if (&value_of(a).device == &value_of(b).device) return;
  fail("{}: expected tensors on one device, not on {} and {}", op, a.device(), b.device());
}

Tensor map(const char* op, vl_opcode opcode, DType dtype, std::initializer_list<Argument> arguments) {
  const Form form{
      .opcode = opcode, .dtype = dtype, .result = opcode >= VL_EQ && opcode <= VL_LE ? DType::boolean : dtype};
  std::array<Use, 3> uses;
  int count = 0;
  const Tensor* largest = nullptr;
  const Shape* shape = nullptr;
  Shape broadcast;
  for (const Argument& argument : arguments) {
    const Use& use = uses[count] = use_of(argument, form.operand_class(count).value_or(dtype));
    ++count;
    if (use.value == nullptr) continue;
    if (largest == nullptr) {
      largest = argument.tensor;
      shape = &use.geometry->layout.shape;
      continue;
    }
    expect_one_device(op, *largest, *argument.tensor);
    if (use.geometry->layout.shape != *shape)
      shape = &(broadcast = broadcast_shapes(op, *shape, use.geometry->layout.shape));
    const std::int64_t lead = use.geometry->footprint - view_of(*largest).geometry.footprint;
    if (lead > 0 || (lead == 0 && claim_to_order(*argument.tensor) > claim_to_order(*largest)))
      largest = argument.tensor;
  }
  const auto& [value, model] = view_of(*largest);
  const std::span given(uses.data(), count);
  if (model.dense && model.layout.offset == 0 && model.layout.shape == *shape)
    return record(form, model, value->device, given);
  return record(form, dense(*shape, memory_order(broadcast_to(model.layout, *shape))), value->device, given);
}

Tensor copy(const Tensor& x, const Layout& layout, DType dtype) { return cast(x, layout, dtype, value_of(x).device); }

Tensor arrange(const Tensor& x, const Layout& layout, DType dtype) {
  const Layout& given = layout_of(x);
  if (given.shape == layout.shape) {
    if (x.dtype() == dtype && same_steps(given, layout)) return x.body().edge.source ? make_tensor(view_of(x)) : x;
  } else if (broadcast_shapes("copy", given.shape, layout.shape) != layout.shape) {
    fail("copy: the shape {} does not broadcast to {}", given.shape, layout.shape);
  }
  return copy(x, layout, dtype);
}

Tensor fill(const Argument& number, const Layout& layout, DType dtype, const Device& device) {
  return cast(use_of(number, dtype), layout, dtype, device.state());
}

Tensor blank(const Layout& layout, DType dtype, const Device& device) {
  return record({.kind = RecordKind::blank, .result = dtype}, layout, device.state(), {});
}

Tensor indices(const Layout& layout, const Device& device) {
  const Geometry places = row_major(layout.shape);
  Use use;
  use.kind = InputKind::index;
  use.geometry = &places;
  return cast(use, layout, DType::i64, device.state());
}

Tensor reduce(vl_opcode opcode, const Tensor& x, std::uint32_t axes, DType dtype) {
  if (opcode == VL_ARGMAX) dtype = DType::i64;
  Shape shape = x.shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) != 0) shape[axis] = 1;
  }
  const Layout layout = dense(shape, memory_order(layout_of(x)));
  if (x.numel() == 0) {
    return fill(Literal{opcode >= VL_MEAN ? NAN : static_cast<float>(opcode == VL_PROD)}, layout, dtype, x.device());
  }
  if (shape == x.shape()) {
    if (opcode == VL_ARGMAX) return fill(Literal{0}, layout, dtype, x.device());
    return opcode == VL_VARIANCE ? map("var", VL_SUB, dtype, {x, x}) : copy(x, layout, dtype);
  }
  const Use use = x;
  const Form form{.kind = RecordKind::reduce, .opcode = opcode, .dtype = dtype, .result = dtype};
  return record(form, layout, value_of(x).device, {&use, 1});
}

Tensor overwrite(const Tensor& target, const Layout& region, const Argument& values) {
  const Tensor place = view(target, region);
  const std::array<Use, 2> uses{place, use_of(values, target.dtype())};
  const Form form{.kind = RecordKind::write, .dtype = target.dtype(), .result = target.dtype()};
  return record(form, view_of(target).geometry, value_of(target).device, uses);
}

Tensor update(const Tensor& base, const std::function<Layout(const Layout&)>& region, const Argument& values) {
  const Layout whole = dense(base.shape(), memory_order(layout_of(base)));
  const Layout part = region(whole);
  if (values.tensor != nullptr) {
    expect_one_device("set", base, *values.tensor);
    const Shape& shape = values.tensor->shape();
    require(broadcast_shapes("set", shape, part.shape) == part.shape,
            "set: values of shape {} do not fit a region of shape {}", shape, part.shape);
  }
  if (part.shape.numel() == 0) return make_tensor(view_of(base));
  // Values that show the base would keep it alive, and so make the copy below a real one.
  const bool shows_base = values.tensor != nullptr && &value_of(*values.tensor) == &value_of(base);
  const Tensor apart = shows_base ? copy(*values.tensor, row_major(values.tensor->shape()), base.dtype()) : Tensor();
  return overwrite(copy(base, whole, base.dtype()), part, shows_base ? Argument(apart) : values);
}

bool is_plainly_within(const Tensor& index, std::int64_t size) {
  constexpr std::int64_t most = 4096;
  const auto& [value, geometry] = view_of(index);
  if (!value->device.is_host() || value->dtype != DType::i64 || !geometry.dense || geometry.footprint > most ||
      value->pending || !value->memory.owned()) {
    return false;
  }
  const auto* first = backend::address<const std::int64_t>(value->memory.at()) + geometry.layout.offset;
  return std::all_of(first, first + geometry.footprint, [&](std::int64_t place) { return place >= 0 && place < size; });
}

void check_indices(const char* op, const Tensor& index, std::int64_t size) {
  if (index.numel() == 0 || is_plainly_within(index, size)) return;
  constexpr DType i64 = DType::i64;
  Queue& queue = Queue::of(value_of(index).device);
  const std::int64_t check = queue.add_check(op, size);
  const Tensor least = view(reduce(VL_MIN, index, ~0U, i64), {});
  const Tensor most = view(reduce(VL_MAX, index, ~0U, i64), {});
  const Tensor negative = map(op, VL_LT, i64, {least, Literal{0}});
  const Tensor worst = map(op, VL_WHERE, i64,
                           {negative, map(op, VL_MAXIMUM, i64, {least, Literal{-Queue::index_bound}}),
                            map(op, VL_MINIMUM, i64, {most, Literal{Queue::index_bound}})});
  const Tensor wrong = map(op, VL_MAXIMUM, DType::boolean, {negative, map(op, VL_LE, i64, {Scalar(size), most})});
  Tensor fault = map(op, VL_WHERE, i64, {wrong, map(op, VL_ADD, i64, {worst, Scalar(check)}), Literal{0}});
  if (const Tensor earlier = queue.fault->get(); earlier.defined()) fault = map(op, VL_MAXIMUM, i64, {earlier, fault});
  queue.rebind(queue.fault, fault);
}

}  // namespace volute::runtime
