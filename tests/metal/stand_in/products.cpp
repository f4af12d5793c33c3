// MPSGraph's matrix product and convolutions.
#include <algorithm>
#include <array>

#include "graph.hpp"

namespace stand_in {
namespace {

struct Axis {
  UInt stride;
  UInt dilation;
  UInt before;
  UInt after;
};

struct Window {
  std::vector<Axis> axes;  // The outermost first.
  Int groups = 0;
};

struct Descriptor2D : Instance<Descriptor2D>, Window {
  static constexpr const char* name = "MPSGraphConvolution2DOpDescriptor";
};

struct Descriptor3D : Instance<Descriptor3D>, Window {
  static constexpr const char* name = "MPSGraphConvolution3DOpDescriptor";
};

template <class Descriptor>
Id describe(const std::vector<Axis>& axes, UInt groups, api::MPSGraphPaddingStyle style, bool layouts_are_modelled) {
  expect(style == api::MPSGraphPaddingStyleExplicit, "only explicit padding is modelled");
  expect(layouts_are_modelled, "only channels-last data and channels-first weights are modelled");
  for (const Axis& axis : axes) expect(axis.stride > 0 && axis.dilation > 0, "a stride or dilation is zero");
  auto& descriptor = autoreleased<Descriptor>();
  descriptor.axes = axes;
  descriptor.groups = static_cast<Int>(groups);
  return &descriptor;
}

enum class Pass : std::uint8_t { forward, data_grad, weight_grad };

// x [batch, space..., channels] and w [outputs, channels / groups, space...] give y [batch, space..., outputs].
struct Convolution {
  Window window;
  Sizes x;
  Sizes w;
  Sizes y;

  Convolution(Window described, Sizes source, Sizes weights)
      : window(std::move(described)), x(std::move(source)), w(std::move(weights)), y(x) {
    expect(x.size() == window.axes.size() + 2 && w.size() == x.size(), "a tensor has the wrong rank");
    expect(window.groups > 0 && w[1] * window.groups == x.back() && w[0] % window.groups == 0,
           "the channels do not fit the groups");
    y.back() = w[0];
    for (std::size_t i = 0; i < window.axes.size(); ++i) {
      const Axis& axis = window.axes[i];
      const auto room = static_cast<Int>(x[i + 1] + axis.before + axis.after - axis.dilation * (w[i + 2] - 1) - 1);
      expect(room >= 0, "the filter is larger than the padded input");
      expect(w[i + 2] < 256, "results are wrong once a filter's side reaches 256");
      y[i + 1] = room / static_cast<Int>(axis.stride) + 1;
    }
    expect(x[0] <= 65535, "results are wrong for a batch of over 65,535");
    expect(std::ranges::max(y) <= 65536, "macOS 15.0 gives wrong results for an output side of over 65,536");
  }

  [[nodiscard]] Int cells() const { return count_of(w) / w[0] / w[1]; }

  // The pixel of x that a pixel of y reads through a cell of the filter, or -1 in the padding.
  [[nodiscard]] Int source(Int pixel, Int cell) const {
    Int result = 0;
    Int step = 1;
    for (std::size_t i = window.axes.size(); i-- > 0; pixel /= y[i + 1], cell /= w[i + 2], step *= x[i + 1]) {
      const Axis& axis = window.axes[i];
      const auto at = static_cast<Int>(pixel % y[i + 1] * axis.stride + cell % w[i + 2] * axis.dilation - axis.before);
      if (at < 0 || at >= x[i + 1]) return -1;
      result += at * step;
    }
    return result + pixel * step;
  }

  // Calls `term` with the places in x, w and y of each product of the forward pass.
  template <class Term>
  void for_each_term(const Term& term) const {
    const Int filter_cells = cells();
    const Int pixels = count_of(y) / w[0];
    for (Int pixel = 0; pixel < pixels; ++pixel) {
      for (Int cell = 0; cell < filter_cells; ++cell) {
        const Int read = source(pixel, cell);
        for (Int o = 0; read >= 0 && o < w[0]; ++o) {
          const Int first = read * x.back() + o / (w[0] / window.groups) * w[1];
          for (Int i = 0; i < w[1]; ++i) term(first + i, (o * w[1] + i) * filter_cells + cell, pixel * w[0] + o);
        }
      }
    }
  }

  [[nodiscard]] const Sizes& result(Pass pass) const { return *std::array{&y, &x, &w}[static_cast<int>(pass)]; }

  [[nodiscard]] Cells run(Pass pass, const Cells& a, const Cells& b) const {
    Cells c(count_of(result(pass)), Cell{.real = 0});
    if (pass == Pass::forward) for_each_term([&](Int i, Int k, Int o) { c[o].real += a[i].real * b[k].real; });
    if (pass == Pass::data_grad) for_each_term([&](Int i, Int k, Int o) { c[i].real += a[o].real * b[k].real; });
    if (pass == Pass::weight_grad) for_each_term([&](Int i, Int k, Int o) { c[k].real += a[o].real * b[i].real; });
    return c;
  }
};

void expect_f32(const Tensor& a, const Tensor& b) {
  expect(a.type == api::MPSDataTypeFloat32 && b.type == a.type, "only f32 is known to be summed in f32");
}

void mark_filter(Tensor& tensor) {
  tensor.is_filter = true;
  for (const Ref<Tensor>& input : tensor.inputs) mark_filter(*input);
}

Id convolve(Graph& graph, Pass pass, const Convolution& conv, Tensor& a, Tensor& b) {
  expect_f32(a, b);
  expect(pass == Pass::forward || a.shape == conv.y, "the gradient does not have the forward output's shape");
  if (pass != Pass::weight_grad) mark_filter(b);
  return graph.add(a.type, conv.result(pass), {a, b}, [=](const Operands& in) { return conv.run(pass, in[0], in[1]); });
}

template <class Descriptor>
void define_convolution(const std::string& name) {
  define<Graph>((name + "WithSourceTensor:weightsTensor:descriptor:name:").c_str(),
                [](Graph& graph, Tensor& x, Tensor& w, Descriptor& window, Id) {
                  return convolve(graph, Pass::forward, {window, x.shape, w.shape}, x, w);
                });
  const std::string rest = ":outputShape:forwardConvolutionDescriptor:name:";
  define<Graph>((name + "DataGradientWithIncomingGradientTensor:weightsTensor" + rest).c_str(),
                [](Graph& graph, Tensor& dy, Tensor& w, Array& shape, Descriptor& window, Id) {
                  return convolve(graph, Pass::data_grad, {window, numbers(shape), w.shape}, dy, w);
                });
  define<Graph>((name + "WeightsGradientWithIncomingGradientTensor:sourceTensor" + rest).c_str(),
                [](Graph& graph, Tensor& dy, Tensor& x, Array& shape, Descriptor& window, Id) {
                  return convolve(graph, Pass::weight_grad, {window, x.shape, numbers(shape)}, dy, x);
                });
}

Id multiply(Graph& graph, Tensor& a, Tensor& b) {
  expect_f32(a, b);
  expect(a.shape.size() == 3 && b.shape.size() == 3 && a.shape[0] == b.shape[0], "only equal batches are modelled");
  expect(a.shape[2] == b.shape[1], "the inner sizes differ");
  const Sizes shape{a.shape[0], a.shape[1], b.shape[2]};
  return graph.add(a.type, shape, {a, b}, [shape, depth = a.shape[2]](const Operands& in) {
    Cells c(count_of(shape), Cell{.real = 0});
    const Int width = shape[2];
    for (Int row = 0; row < shape[0] * shape[1]; ++row) {
      for (Int k = 0; k < depth; ++k) {
        const Cell* line = &in[1][(row / shape[1] * depth + k) * width];
        for (Int j = 0; j < width; ++j) c[row * width + j].real += in[0][row * depth + k].real * line[j].real;
      }
    }
    return c;
  });
}

}  // namespace

void define_products() {
  define<Graph>("matrixMultiplicationWithPrimaryTensor:secondaryTensor:name:",
                [](Graph& graph, Tensor& a, Tensor& b, Id) { return multiply(graph, a, b); });
  define_convolution<Descriptor2D>("convolution2D");
  define_convolution<Descriptor3D>("convolution3D");
  define<Descriptor2D>(
      "descriptorWithStrideInX:strideInY:dilationRateInX:dilationRateInY:groups:paddingLeft:paddingRight:paddingTop:"
      "paddingBottom:paddingStyle:dataLayout:weightsLayout:",
      [](Class&, UInt stride_x, UInt stride_y, UInt dilation_x, UInt dilation_y, UInt groups, UInt left, UInt right,
         UInt top, UInt bottom, api::MPSGraphPaddingStyle style, api::Layout data, api::Layout weights) {
        return describe<Descriptor2D>(
            {{stride_y, dilation_y, top, bottom}, {stride_x, dilation_x, left, right}}, groups, style,
            data == api::MPSGraphTensorNamedDataLayoutNHWC && weights == api::MPSGraphTensorNamedDataLayoutOIHW);
      });
  define<Descriptor3D>(
      "descriptorWithStrideInX:strideInY:strideInZ:dilationRateInX:dilationRateInY:dilationRateInZ:groups:paddingLeft:"
      "paddingRight:paddingTop:paddingBottom:paddingFront:paddingBack:paddingStyle:dataLayout:weightsLayout:",
      [](Class&, UInt stride_x, UInt stride_y, UInt stride_z, UInt dilation_x, UInt dilation_y, UInt dilation_z,
         UInt groups, UInt left, UInt right, UInt top, UInt bottom, UInt front, UInt back,
         api::MPSGraphPaddingStyle style, api::Layout data, api::Layout weights) {
        return describe<Descriptor3D>(
            {{stride_z, dilation_z, front, back},
             {stride_y, dilation_y, top, bottom},
             {stride_x, dilation_x, left, right}},
            groups, style,
            data == api::MPSGraphTensorNamedDataLayoutNDHWC && weights == api::MPSGraphTensorNamedDataLayoutOIDHW);
      });
}

}  // namespace stand_in
