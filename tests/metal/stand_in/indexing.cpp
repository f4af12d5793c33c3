// MPSGraph's ops that move elements, or work along an axis.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "graph.hpp"

namespace stand_in {
namespace {

// A tensor seen as [outer, length, inner] around an axis.
struct Lines {
  Int outer = 1;
  Int length = 1;
  Int inner = 1;

  Lines(const Sizes& shape, Int axis) {
    expect(axis >= 0 && axis < std::ssize(shape), "the axis is out of range");
    for (Int i = 0; i < std::ssize(shape); ++i) (i < axis ? outer : i == axis ? length : inner) *= shape[i];
  }

  [[nodiscard]] Int count() const { return outer * inner; }
  [[nodiscard]] Int at(Int line, Int place) const {
    expect(place >= 0 && place < length, "an index is out of range");
    return (line / inner * length + place) * inner + line % inner;
  }
};

Sizes resized(Sizes shape, Int axis, Int size) {
  shape[axis] = size;
  return shape;
}

Lines lines_to_scan(const Tensor& x, Int axis) {
  expect(std::ssize(x.shape) - axis <= 4, "sorts and scans assert on an axis that is not among the last four");
  expect(x.type == api::MPSDataTypeFloat32 || x.type == api::MPSDataTypeInt32 || x.type == api::MPSDataTypeInt64,
         "the op has no known result for this type");
  return {x.shape, axis};
}

Lines lines_to_index(const Tensor& x, Int axis, const Tensor& index) {
  const Lines lines(x.shape, axis);
  expect(size_of(x.type) > 1, "single bytes are not gathered or scattered rightly");
  expect(index.type == api::MPSDataTypeInt32 || index.type == api::MPSDataTypeInt64, "indices must be integers");
  expect(index.shape.size() == x.shape.size() && resized(index.shape, axis, lines.length) == x.shape,
         "the indices must have the tensor's shape, but for the axis");
  return lines;
}

struct Combination {
  double (*real)(double, double);
  Int (*integer)(Int, Int);

  [[nodiscard]] Cell operator()(api::MPSDataType type, Cell a, Cell b) const {
    return is_floating(type) ? Cell{.real = real(a.real, b.real)} : Cell{.integer = integer(a.integer, b.integer)};
  }
};

constexpr Combination sum{[](double a, double b) { return a + b; },
                          [](Int a, Int b) { return static_cast<Int>(static_cast<UInt>(a) + b); }};

const std::map<std::string, Combination>& reductions() {
  static const std::map<std::string, Combination> ops{
      {"reductionSumWithTensor:axis:name:", sum},
      {"reductionProductWithTensor:axis:name:",
       {[](double a, double b) { return a * b; },
        [](Int a, Int b) { return static_cast<Int>(static_cast<UInt>(a) * b); }}},
      {"reductionMaximumWithTensor:axis:name:",
       {[](double a, double b) { return std::fmax(a, b); }, [](Int a, Int b) { return std::max(a, b); }}},
      {"reductionMinimumWithTensor:axis:name:",
       {[](double a, double b) { return std::fmin(a, b); }, [](Int a, Int b) { return std::min(a, b); }}},
      {"reductionMaximumPropagateNaNWithTensor:axis:name:",
       {[](double a, double b) { return std::isnan(a) || a > b ? a : b; }, nullptr}},
      {"reductionMinimumPropagateNaNWithTensor:axis:name:",
       {[](double a, double b) { return std::isnan(a) || a < b ? a : b; }, nullptr}}};
  return ops;
}

// Each element combined with those before it in its line.
Cells scanned(Cells cells, api::MPSDataType type, const Lines& lines, const Combination& combine) {
  for (Int outer = 0; outer < lines.outer; ++outer) {
    Cell* block = &cells[outer * lines.length * lines.inner];
    for (Int i = lines.inner; i < lines.length * lines.inner; ++i) {
      block[i] = combine(type, block[i - lines.inner], block[i]);
    }
  }
  return cells;
}

void define_shape_ops() {
  define<Graph>("reshapeTensor:withShape:name:", [](Graph& graph, Tensor& x, Array& shape, Id) {
    expect(count_of(numbers(shape)) == count_of(x.shape), "the shapes differ in their number of elements");
    return graph.add(x.type, numbers(shape), {x}, [](const Operands& in) { return in[0]; });
  });
  define<Graph>("transposeTensor:permutation:name:", [](Graph& graph, Tensor& x, Array& permutation, Id) {
    Sizes axes(x.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    expect(std::ranges::is_permutation(numbers(permutation), axes), "the axes are no permutation");
    Sizes shape;
    Sizes strides;
    for (const Int axis : numbers(permutation)) {
      shape.push_back(x.shape[axis]);
      strides.push_back(strides_of(x.shape)[axis]);
    }
    return graph.add(x.type, shape, {x}, [=](const Operands& in) { return strided(in[0], shape, strides); });
  });
  define<Graph>("broadcastTensor:toShape:name:", [](Graph& graph, Tensor& x, Array& sizes, Id) {
    const Sizes shape = numbers(sizes);
    expect(joint_shape(x.shape, shape) == shape, "the tensor does not broadcast to the shape");
    return graph.add(x.type, shape, {x}, [shape, &x](const Operands& in) { return broadcast(in[0], x.shape, shape); });
  });
  define<Graph>("sliceTensor:dimension:start:length:name:",
                [](Graph& graph, Tensor& x, UInt axis, Int start, Int length, Id) {
                  const Lines lines(x.shape, static_cast<Int>(axis));
                  expect(start >= 0 && start + length <= lines.length, "the slice is out of range");
                  const Sizes shape = resized(x.shape, static_cast<Int>(axis), length);
                  return graph.add(x.type, shape, {x}, [=, &x](const Operands& in) {
                    return strided(in[0], shape, strides_of(x.shape), start * lines.inner);
                  });
                });
  define<Graph>("coordinateAlongAxis:withShape:name:", [](Graph& graph, Int axis, Array& shape, Id) {
    const Lines lines(numbers(shape), axis);
    return graph.add(api::MPSDataTypeInt32, numbers(shape), {}, [lines](const Operands&) {
      Cells cells(lines.count() * lines.length);
      for (Int i = 0; i < std::ssize(cells); ++i) cells[i].integer = i / lines.inner % lines.length;
      return cells;
    });
  });
}

void define_scans() {
  for (const auto& [selector, combination] : reductions()) {
    define<Graph>(selector.c_str(), [](Graph& graph, Tensor& x, Int axis, Id) {
      const Combination combine = reductions().at(current_selector());
      const Lines lines = lines_to_scan(x, axis);
      expect(is_floating(x.type) || combine.integer != nullptr, "integers have no NaN");
      const Sizes shape = resized(x.shape, axis, 1);
      return graph.add(x.type, shape, {x}, [=, &x](const Operands& in) {
        return strided(scanned(in[0], x.type, lines, combine), shape, strides_of(x.shape),
                       lines.at(0, lines.length - 1));
      });
    });
  }
  define<Graph>("cumulativeSumWithTensor:axis:name:", [](Graph& graph, Tensor& x, Int axis, Id) {
    return graph.add(x.type, x.shape, {x}, [&x, lines = lines_to_scan(x, axis)](const Operands& in) {
      return scanned(in[0], x.type, lines, sum);
    });
  });
  define<Graph>("argSortWithTensor:axis:name:", [](Graph& graph, Tensor& x, Int axis, Id) {
    expect(!is_floating(x.type), "the place of NaN in a sort is not documented");
    return graph.add(api::MPSDataTypeInt32, x.shape, {x}, [lines = lines_to_scan(x, axis)](const Operands& in) {
      Cells result(in[0].size());
      for (Int line = 0; line < lines.count(); ++line) {
        std::map<Int, Int> places;
        for (Int i = 0; i < lines.length; ++i) places[in[0][lines.at(line, i)].integer] = i;
        expect(std::ssize(places) == lines.length, "the order of equals in a sort is not documented");
        for (Int rank = 0; const auto& [key, place] : places) result[lines.at(line, rank++)].integer = place;
      }
      return result;
    });
  });
}

void define_gather_and_scatter() {
  define<Graph>("gatherAlongAxis:withUpdatesTensor:indicesTensor:name:",
                [](Graph& graph, Int axis, Tensor& x, Tensor& index, Id) {
                  const Lines from = lines_to_index(x, axis, index);
                  const Lines to(index.shape, axis);
                  return graph.add(x.type, index.shape, {x, index}, [=](const Operands& in) {
                    Cells result = in[1];
                    for (Int line = 0; line < to.count(); ++line) {
                      for (Int i = 0; i < to.length; ++i) {
                        Cell& cell = result[to.at(line, i)];
                        cell = in[0][from.at(line, cell.integer)];
                      }
                    }
                    return result;
                  });
                });
  define<Graph>("scatterAlongAxis:withDataTensor:updatesTensor:indicesTensor:mode:name:",
                [](Graph& graph, Int axis, Tensor& base, Tensor& x, Tensor& index, api::MPSGraphScatterMode mode, Id) {
                  const Lines to = lines_to_index(base, axis, index);
                  const Lines from(index.shape, axis);
                  const bool adds = mode == api::MPSGraphScatterModeAdd;
                  expect(x.type == base.type && x.shape == index.shape,
                         "the updates need the data's type and the indices' shape");
                  expect(adds ? size_of(x.type) == 4 : mode == api::MPSGraphScatterModeSet,
                         "a scatter sets, or adds in 32 bits");
                  return graph.add(x.type, base.shape, {base, x, index}, [=, type = x.type](const Operands& in) {
                    Cells result = in[0];
                    for (Int line = 0; line < from.count(); ++line) {
                      for (Int i = 0; i < from.length; ++i) {
                        const Cell update = in[1][from.at(line, i)];
                        Cell& cell = result[to.at(line, in[2][from.at(line, i)].integer)];
                        cell = adds ? sum(type, cell, update) : update;
                      }
                    }
                    return result;
                  });
                });
}

void copy_strided(const Cell* from, std::span<const Int> shape, const Int* strides, Cell*& to) {
  for (Int i = 0; i < shape[0]; ++i, from += *strides) {
    if (shape.size() == 1) {
      *to++ = *from;
    } else {
      copy_strided(from, shape.subspan(1), strides + 1, to);
    }
  }
}

}  // namespace

Sizes strides_of(const Sizes& shape) {
  Sizes strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), Int{1}, std::multiplies());
  return strides;
}

Cells strided(const Cells& cells, const Sizes& shape, const Sizes& strides, Int first) {
  Cells result(count_of(shape));
  Cell* to = result.data();
  copy_strided(&cells[first], shape, strides.data(), to);
  return result;
}

Sizes joint_shape(const Sizes& a, const Sizes& b) {
  if (a.size() < b.size()) return joint_shape(b, a);
  Sizes shape = a;
  std::transform(b.rbegin(), b.rend(), a.rbegin(), shape.rbegin(), [](Int x, Int y) {
    expect(x == y || x == 1 || y == 1, "the shapes do not broadcast");
    return std::max(x, y);
  });
  return shape;
}

Cells broadcast(const Cells& cells, const Sizes& from, const Sizes& to) {
  if (std::ssize(cells) == count_of(to)) return cells;
  Sizes strides = strides_of(from);
  for (std::size_t axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strided(cells, to, strides);
}

void define_indexing_ops() {
  define_shape_ops();
  define_scans();
  define_gather_and_scatter();
}

}  // namespace stand_in
