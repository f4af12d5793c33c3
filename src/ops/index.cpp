#include <volute/ops/index.hpp>

#include "ops/common.hpp"

namespace volute {
namespace {

// As i64, with the device told to check it.
Tensor checked(const char* op, const Tensor& index, std::int64_t size) {
  require(index.dtype() == DType::i64 || index.dtype() == DType::i32, "{}: expected i64 or i32 indices, not {}", op,
          index.dtype());
  require(size > 0 || index.numel() == 0, "{}: an empty axis has nothing to index", op);
  Tensor places = index.to(DType::i64);
  runtime::check_indices(op, places, size);
  return places;
}

// The part of x that an index covers, outside one axis if that is not -1.
Region covered(const char* op, const Tensor& x, int axis, const Tensor& index) {
  runtime::expect_one_device(op, x, index);
  Region region(x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    require(index.rank() == x.rank() && (i == axis || index.size(i) <= x.size(i)),
            "{}: an index of shape {} does not fit the shape {}", op, index.shape(), x.shape());
    if (i != axis) region[i].stop = index.size(i);
  }
  return region;
}

Tensor scatter_clamped(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  return History("scatter_add", runtime::scatter_add(x, axis, index, source))
      .wrt(x, [](const Tensor& dy) { return dy; })
      .wrt(source, [axis](const Tensor& dy, const Tensor& saved) { return gather_clamped(dy, axis, saved); }, index);
}

// Sums the elements of x into an axis of another size.
Tensor scatter_to_zeros(const Tensor& x, int axis, const Tensor& index, std::int64_t size) {
  Shape shape = x.shape();
  shape[axis] = size;
  const Tensor base = runtime::fill(Literal{0}, dense(shape, memory_order(layout_of(x))), x.dtype(), x.device());
  return scatter_clamped(base, axis, index, x);
}

// An index with one axis, repeated along the other axes of x.
Tensor lines(const Tensor& x, int axis, const Tensor& index) {
  Shape shape = x.shape();
  shape[axis] = index.numel();
  return along_axis(index, axis, x.rank()).expand(shape);
}

}  // namespace

Tensor gather_clamped(const Tensor& x, int axis, const Tensor& index) {
  const auto rule = [axis, size = x.size(axis)](const Tensor& dy, const Tensor& saved) {
    return scatter_to_zeros(dy, axis, saved, size);
  };
  return History("gather", runtime::gather(x, axis, index)).wrt(x, rule, index);
}

Tensor take(const Tensor& x, int axis, const Tensor& index) { return gather_clamped(x, axis, lines(x, axis, index)); }

Tensor spread(const Tensor& x, int axis, const Tensor& index, std::int64_t size) {
  return scatter_to_zeros(x, axis, lines(x, axis, index), size);
}

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  axis = wrap_axis("gather", axis, x.rank());
  const Region region = covered("gather", x, axis, index);
  return gather_clamped(x.slice(region), axis, checked("gather", index, x.size(axis)));
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  constexpr const char* op = "scatter_add";
  axis = wrap_axis(op, axis, x.rank());
  require(x.dtype() == source.dtype(), "{}: the dtypes {} and {} differ", op, x.dtype(), source.dtype());
  const Region region = covered(op, x, axis, index);
  const Tensor added = source.slice(covered(op, source, -1, index));
  const Tensor part = scatter_clamped(x.slice(region), axis, checked(op, index, x.size(axis)), added);
  Tensor y = x;
  return part.shape() == x.shape() ? part : y.set(region, part);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& index) {
  axis = wrap_axis("index_select", axis, x.rank());
  require(index.rank() <= 1, "index_select: expected an index with one axis, not the shape {}", index.shape());
  runtime::expect_one_device("index_select", x, index);
  return take(x, axis, checked("index_select", index, x.size(axis)));
}

Tensor index_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  constexpr const char* op = "index_add";
  axis = wrap_axis(op, axis, x.rank());
  require(index.rank() <= 1 && source.shape() == lines(x, axis, index).shape() && source.dtype() == x.dtype(),
          "{}: an index of shape {} and a {} source of shape {} do not fit {} of shape {}", op, index.shape(),
          source.dtype(), source.shape(), x.dtype(), x.shape());
  runtime::expect_one_device(op, x, index);
  runtime::expect_one_device(op, x, source);
  return scatter_clamped(x, axis, lines(x, axis, checked(op, index, x.size(axis))), source);
}

Tensor one_hot(const Tensor& index, std::int64_t classes) {
  require(classes > 0, "one_hot: expected a positive number of classes, not {}", classes);
  const Tensor hot = checked("one_hot", index, classes).unsqueeze(-1) == arange(classes, {.device = index.device()});
  return hot.to(DType::i64);
}

Tensor embedding(const Tensor& index, const Tensor& weight, std::optional<std::int64_t> padding_idx) {
  require(weight.rank() == 2, "embedding: expected a weight with 2 axes, not the shape {}", weight.shape());
  runtime::expect_one_device("embedding", index, weight);
  const std::int64_t count = weight.size(0);
  const Tensor places = checked("embedding", index, count).flatten();
  Tensor rows = take(weight, 0, places);
  if (padding_idx) {
    require(*padding_idx >= -count && *padding_idx < count,
            "embedding: the padding index {} is out of range for {} rows", *padding_idx, count);
    const Tensor is_padding = places.unsqueeze(1) == (*padding_idx + count) % count;
    rows = History("embedding", rows.detach())
               .wrt(rows, [](const Tensor& dy, const Tensor& mask) { return zero_where(mask, dy); }, is_padding);
  }
  Shape shape = index.shape();
  shape.push_back(weight.size(1));
  return rows.reshape(shape);
}

}  // namespace volute
