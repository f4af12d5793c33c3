// What the families of ops share.
#pragma once

#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>

#include <cstdint>
#include <optional>

#include "autograd/history.hpp"
#include "core/fail.hpp"
#include "runtime/record.hpp"

namespace volute {

using autograd::History;
using runtime::layout_of;
using runtime::Literal;
using runtime::map;

/// The dtype in which a composite keeps its intermediates: f32 or better.
constexpr DType wide(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }
inline Tensor wide(const Tensor& x) { return x.to(wide(x.dtype())); }
/// The dtype of a floating function of such a tensor.
constexpr DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }
/// The dtype of a sum or loss of such a tensor, which under Autocast is not rounded to 16 bits.
DType summed(DType dtype);
void expect_floating(const char* op, const Tensor& x);
/// Throws unless both have one floating dtype and one device.
void expect_alike(const char* op, const Tensor& a, const Tensor& b);

/// Throws unless a tensor, if it is defined, broadcasts to this shape. `name` says what it is.
void expect_broadcast(const char* op, const char* name, const Tensor& x, const Shape& shape);

/// Arithmetic whose result has the given dtype, whatever the operands have. It saves casts in composites.
Tensor add(const Operand& a, const Operand& b, DType dtype);
Tensor subtract(const Operand& a, const Operand& b, DType dtype);
Tensor multiply(const Operand& a, const Operand& b, DType dtype);
Tensor fma(const Operand& a, const Operand& b, const Operand& c, DType dtype);
/// x, with 0 where the mask holds.
Tensor zero_where(const Tensor& mask, const Tensor& x);

/// runtime::arrange, with history.
Tensor arranged(const Tensor& x, const Layout& layout, DType dtype);
/// An operand of a convolution or product, in the dtype that Autocast asks for and, if given, a layout.
/// Inference converts each weight only once. An undefined tensor stays so.
Tensor autocast(const Tensor& x, const Layout* layout = nullptr);

/// Axes as bits. None means all.
std::uint32_t axis_bits(const char* op, const Ints& axes, int rank);
/// How many elements each row of a reduction has.
std::int64_t row_length(const Shape& shape, std::uint32_t axes);
/// Sums and means, with their axes kept, in the given dtype.
Tensor sum_over(const Tensor& x, std::uint32_t axes, DType dtype);
Tensor mean_over(const Tensor& x, std::uint32_t axes, DType dtype);
/// The biased variance.
Tensor variance_over(const Tensor& x, std::uint32_t axes, DType dtype);

/// A tensor with one axis, as one that runs along `axis` of `rank` axes.
Tensor along_axis(const Tensor& values, int axis, int rank);
/// index_select and its adjoint, for indices that are known to be in range.
Tensor take(const Tensor& x, int axis, const Tensor& index);
Tensor spread(const Tensor& x, int axis, const Tensor& index, std::int64_t size);
/// gather, for indices that may be clamped.
Tensor gather_clamped(const Tensor& x, int axis, const Tensor& index);

/// A list with one number for each of `count` dimensions, from one that may hold one number for all.
Ints per_dimension(const char* op, const char* name, const Ints& values, int count, std::int64_t least);
/// How many spatial axes x [N, C, ...] has, which must be 1 to 3.
int spatial_rank(const char* op, const Shape& shape);

}  // namespace volute
