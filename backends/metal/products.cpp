// Matrix products and convolutions. They run in f32, since MPSGraph does not say in what it sums narrower types.
#include "graph.hpp"

namespace volute::metal {
namespace {

Value with_bias(Graph& g, const vl_op& op, const Value& y) {
  if (op.input_count < 3) return y;
  return g.apply(api::add, y, g.reshape(g.widen(g.load(op.inputs[2])), {y.shape.back()}));
}

// A convolution in MPSGraph's terms. Unless it has depth it is 2-D, and a 1-D one has a height of 1.
class Convolution {
 public:
  explicit Convolution(const vl_conv& conv) : conv_(conv), window_(conv.window) {}

  [[nodiscard]] bool deep() const {
    return window_.input[0] * window_.output[0] * window_.kernel[0] > 1 || window_.before[0] > 0;
  }

  [[nodiscard]] Sizes input() const { return shape(conv_.batch, window_.input, conv_.in_channels); }
  [[nodiscard]] Sizes output() const { return shape(conv_.batch, window_.output, conv_.out_channels); }
  /// As it lies in memory, with channels last. MPSGraph has no such layout for weights.
  [[nodiscard]] Sizes stored_filter() const {
    return shape(conv_.out_channels, window_.kernel, conv_.in_channels / conv_.groups);
  }
  [[nodiscard]] Sizes filter() const {
    Sizes sizes = stored_filter();
    std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
    return sizes;
  }
  [[nodiscard]] Sizes to_channels_first() const { return deep() ? Sizes{0, 4, 1, 2, 3} : Sizes{0, 3, 1, 2}; }
  [[nodiscard]] Sizes to_channels_last() const { return deep() ? Sizes{0, 2, 3, 4, 1} : Sizes{0, 2, 3, 1}; }

  [[nodiscard]] Id descriptor() const {
    using namespace api;
    const vl_window& w = window_;
    if (deep()) {
      return conv3d_descriptor(w.stride[2], w.stride[1], w.stride[0], w.dilation[2], w.dilation[1], w.dilation[0],
                               conv_.groups, w.before[2], w.after[2], w.before[1], w.after[1], w.before[0], w.after[0],
                               MPSGraphPaddingStyleExplicit, MPSGraphTensorNamedDataLayoutNDHWC,
                               MPSGraphTensorNamedDataLayoutOIDHW);
    }
    return conv2d_descriptor(w.stride[2], w.stride[1], w.dilation[2], w.dilation[1], conv_.groups, w.before[2],
                             w.after[2], w.before[1], w.after[1], MPSGraphPaddingStyleExplicit,
                             MPSGraphTensorNamedDataLayoutNHWC, MPSGraphTensorNamedDataLayoutOIHW);
  }

 private:
  [[nodiscard]] Sizes shape(int64_t first, const int64_t* space, int64_t last) const {
    return deep() ? Sizes{first, space[0], space[1], space[2], last} : Sizes{first, space[1], space[2], last};
  }

  const vl_conv& conv_;
  const vl_window& window_;
};

}  // namespace

void add_matmul(Graph& g, const vl_op& op) {
  const Value a = g.broadcast(g.widen(g.load(op.inputs[0])), shape_of(op.inputs[0]));
  const Value b = g.broadcast(g.widen(g.load(op.inputs[1])), shape_of(op.inputs[1]));
  g.store(op.outputs[0], with_bias(g, op, g.make(VL_F32, shape_of(op.outputs[0]), api::matmul, a.tensor, b.tensor)));
}

void add_conv(Graph& g, const vl_op& op) {
  const Convolution conv(op.conv);
  const auto input = [&](int i, const Sizes& shape) { return g.widen(g.load(dense(op.inputs[i], shape))).tensor; };
  const auto filter = [&] {
    const Value stored = g.load(dense(op.inputs[1], conv.stored_filter()), Port::Kind::filter);
    return g.transpose(g.widen(stored), conv.to_channels_first()).tensor;
  };
  Value result;
  if (op.kind == VL_CONV_FORWARD) {
    result = with_bias(g, op,
                       g.make(VL_F32, conv.output(), conv.deep() ? api::conv3d : api::conv2d, input(0, conv.input()),
                              filter(), conv.descriptor()));
  } else if (op.kind == VL_CONV_DATA_GRAD) {
    result = g.make(VL_F32, conv.input(), conv.deep() ? api::conv3d_data_grad : api::conv2d_data_grad,
                    input(0, conv.output()), filter(), list(conv.input()), conv.descriptor());
  } else {
    result = g.make(VL_F32, conv.filter(), conv.deep() ? api::conv3d_weight_grad : api::conv2d_weight_grad,
                    input(0, conv.output()), input(1, conv.input()), list(conv.filter()), conv.descriptor());
    result = g.transpose(result, conv.to_channels_last());
  }
  g.store(dense(op.outputs[0], result.shape), result);
}

}  // namespace volute::metal
