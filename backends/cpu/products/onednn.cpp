// Convolution and matmul by oneDNN, on the tensors as they lie. Only weights are rearranged.
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <utility>

#include "kernels.hpp"
#include "products/operands.hpp"

namespace volute::cpu {
namespace {

using Description = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Type = dnnl::memory::data_type;

const dnnl::engine& engine() {
  static const dnnl::engine& instance = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return instance;
}

Type type_of(vl_dtype dtype) { return dtype == VL_F32 ? Type::f32 : dtype == VL_BF16 ? Type::bf16 : Type::f16; }

// oneDNN takes its thread count from OpenMP's setting, which belongs to the program.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { omp_set_num_threads(threads); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(saved_); }

 private:
  int saved_ = omp_get_max_threads();
};

// A convolution's tensors, with as few dimensions as it needs.
struct Convolution {
  Convolution(const vl_conv& conv, Type type) {
    const vl_window& window = conv.window;
    const auto is_trivial = [&](int axis) {
      return window.input[axis] * window.output[axis] * window.kernel[axis] == 1 && window.before[axis] == 0;
    };
    const int first = !is_trivial(0) ? 0 : !is_trivial(1) ? 1 : 2;
    const auto used = [&](const int64_t* sizes) { return Dims(sizes + first, sizes + 3); };
    // `leading` ends with the channels, which are innermost in memory.
    const auto channels_last = [&](Dims leading, const int64_t* spatial) {
      const std::size_t channel = leading.size() - 1;
      leading.insert(leading.end(), spatial + first, spatial + 3);
      Dims strides(leading.size(), 1);
      int64_t stride = leading[channel];
      for (std::size_t axis = leading.size(); axis-- > 0;) {
        if (axis != channel) strides[axis] = std::exchange(stride, stride * leading[axis]);
      }
      return Description(leading, type, strides);
    };
    x = channels_last({conv.batch, conv.in_channels}, window.input);
    y = channels_last({conv.batch, conv.out_channels}, window.output);
    Dims channels{conv.out_channels / conv.groups, conv.in_channels / conv.groups};
    if (conv.groups > 1) channels.insert(channels.begin(), conv.groups);
    w = channels_last(channels, window.kernel);
    any_w = Description(w.get_dims(), type, dnnl::memory::format_tag::any);
    strides = used(window.stride);
    gaps = used(window.dilation);
    for (int64_t& gap : gaps) --gap;
    before = used(window.before);
    after = used(window.after);
  }

  Description x, y, w, any_w;
  Dims strides, gaps, before, after;
};

class OnednnKernel : public backend::Kernel {
 public:
  explicit OnednnKernel(const vl_task& task)
      : threads_(thread_limit(task)), gradient_(task.ops[0].kind == VL_CONV_WEIGHT_GRAD) {
    const ThreadCount scope(threads_);
    const vl_op& op = task.ops[0];
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);  // The program may have changed the default.
    attributes.set_deterministic(task.deterministic != 0);
    const dnnl::primitive_desc chosen =
        op.kind == VL_MATMUL ? describe_matmul(op, attributes) : describe_conv(op, attributes);
    const std::string_view name = chosen ? chosen.impl_info_str() : "ref";
    const bool is_depthwise = op.kind != VL_MATMUL && op.conv.path == VL_DEPTHWISE && op.conv.groups > 1;
    if (name.starts_with("ref") || (is_depthwise && !name.contains("dw")))
      throw backend::Unsupported("oneDNN has no fast kernel for it");
    primitive_ = dnnl::primitive(chosen);
    scratch_ = chosen.scratchpad_desc();
    info.workspace_bytes = round_up(static_cast<int64_t>(scratch_.get_size()), 256);
    arranged_ = gradient_ ? chosen.diff_weights_desc() : chosen.weights_desc();
    if (arranged_ == weight_.description) return;
    const Description& plain = weight_.description;
    const dnnl::reorder::primitive_desc reorder(engine(), gradient_ ? arranged_ : plain, engine(),
                                                gradient_ ? plain : arranged_, attributes);
    reorder_ = dnnl::reorder(reorder);
    reorder_scratch_ = reorder.scratchpad_desc();
    arranged_offset_ =
        std::max<std::size_t>(info.workspace_bytes, round_up(static_cast<int64_t>(reorder_scratch_.get_size()), 256));
    info.workspace_bytes = arranged_offset_ + (gradient_ ? arranged_.get_size() : 0);
    if (gradient_) return;
    const std::vector<std::uint8_t> blob = Description(arranged_).get_blob();
    info.packed_bytes = arranged_.get_size();
    info.packing = packing_of({reinterpret_cast<const char*>(blob.data()), blob.size()}, plain.get_strides(), {});
  }

  void run(backend::Stream* /*stream*/, const vl_launch& launch) const override {
    const ThreadCount scope(threads_);
    dnnl::stream stream(engine());
    const auto bound = [&](const Argument& argument) {
      return dnnl::memory(argument.description, engine(), backend::address(launch.bindings[argument.slot]));
    };
    std::byte* workspace = backend::address(launch.workspace);
    const dnnl::memory plain = bound(weight_);
    const dnnl::memory arranged =
        !reorder_ ? plain
                  : dnnl::memory(arranged_, engine(),
                                 gradient_ ? workspace + arranged_offset_ : backend::address(launch.packed));
    const auto reorder = [&](const dnnl::memory& from, const dnnl::memory& to) {
      reorder_.execute(
          stream,
          {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}, {DNNL_ARG_SCRATCHPAD, {reorder_scratch_, engine(), workspace}}});
    };
    std::unordered_map<int, dnnl::memory> arguments{{weight_.role, arranged},
                                                    {DNNL_ARG_SCRATCHPAD, {scratch_, engine(), workspace}}};
    for (const Argument& argument : others_) arguments.emplace(argument.role, bound(argument));
    if (reorder_ && !gradient_ && launch.pack != 0) reorder(plain, arranged);
    primitive_.execute(stream, arguments);
    if (reorder_ && gradient_) reorder(arranged, plain);
    stream.wait();
  }

 private:
  struct Argument {
    int role;
    Description description;
    int slot;
  };

  dnnl::primitive_desc describe_matmul(const vl_op& op, const dnnl::primitive_attr& attributes) {
    const Type type = type_of(op.outputs[0].dtype);
    const auto strided = [&](const vl_tensor& tensor) {
      Dims shape(tensor.shape, tensor.shape + 3);
      Dims strides(tensor.strides, tensor.strides + 3);
      if (shape[0] > 1 && strides[0] == 0) shape[0] = 1;
      if (shape[0] == 1) strides[0] = std::max(shape[1] * strides[1], shape[2] * strides[2]);
      return Description(shape, type, strides);
    };
    const Description bias = op.input_count > 2
                                 ? Description({1, 1, op.outputs[0].shape[2]}, type, dnnl::memory::format_tag::abc)
                                 : Description();
    weight_ = {DNNL_ARG_WEIGHTS, strided(op.inputs[1]), op.inputs[1].slot};
    others_ = {{DNNL_ARG_SRC, strided(op.inputs[0]), op.inputs[0].slot},
               {DNNL_ARG_DST, strided(op.outputs[0]), op.outputs[0].slot}};
    if (op.input_count > 2) others_.push_back({DNNL_ARG_BIAS, bias, op.inputs[2].slot});
    return dnnl::matmul::primitive_desc(engine(), others_[0].description, weight_.description, bias,
                                        others_[1].description, attributes, true);
  }

  dnnl::primitive_desc describe_conv(const vl_op& op, const dnnl::primitive_attr& attributes) {
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    const Type type = type_of(op.outputs[0].dtype);
    const Convolution conv(op.conv, type);
    const Description bias =
        op.input_count > 2 ? Description({op.conv.out_channels}, type, dnnl::memory::format_tag::a) : Description();
    dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training, direct, conv.x,
                                                      conv.any_w, bias, conv.y, conv.strides, conv.gaps, conv.before,
                                                      conv.after, attributes, true);
    const int first = op.inputs[0].slot;
    const int second = op.inputs[1].slot;
    const int result = op.outputs[0].slot;
    weight_ = {gradient_ ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, conv.w, gradient_ ? result : second};
    if (op.kind == VL_CONV_FORWARD || !forward) {
      others_ = {{DNNL_ARG_SRC, conv.x, first}, {DNNL_ARG_DST, conv.y, result}};
      if (op.input_count > 2) others_.push_back({DNNL_ARG_BIAS, bias, op.inputs[2].slot});
      return forward;
    }
    if (gradient_) {
      others_ = {{DNNL_ARG_DIFF_DST, conv.y, first}, {DNNL_ARG_SRC, conv.x, second}};
      return dnnl::convolution_backward_weights::primitive_desc(engine(), direct, conv.x, conv.any_w, conv.y,
                                                                conv.strides, conv.gaps, conv.before, conv.after,
                                                                forward, attributes, true);
    }
    others_ = {{DNNL_ARG_DIFF_DST, conv.y, first}, {DNNL_ARG_DIFF_SRC, conv.x, result}};
    return dnnl::convolution_backward_data::primitive_desc(engine(), direct, conv.x, conv.any_w, conv.y, conv.strides,
                                                           conv.gaps, conv.before, conv.after, forward, attributes,
                                                           true);
  }

  int threads_;
  bool gradient_;  // Whether the weight is the result.
  Argument weight_{};
  std::vector<Argument> others_;
  dnnl::primitive primitive_;
  dnnl::primitive reorder_;
  Description scratch_;
  Description reorder_scratch_;
  Description arranged_;
  std::size_t arranged_offset_ = 0;
};

}  // namespace

bool suits_onednn(const vl_op& op) {
  const vl_window& window = op.conv.window;
  for (int axis = 0; axis < 3; ++axis) {
    // Its kernels read the wrong memory where the input is shorter than the filter or the stride, and where windows
    // begin in padding but end before the input does.
    const int64_t reach = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    const int64_t end = (window.output[axis] - 1) * window.stride[axis] + reach - window.before[axis];
    if (window.input[axis] < std::max(reach, window.stride[axis]) ||
        (window.before[axis] > 0 && end < window.input[axis]))
      return false;
  }
  if (op.kind != VL_CONV_WEIGHT_GRAD) return true;
  // Its weight gradient can be wrong for strided 1x1 filters, in f32 or over few channels, and for dilated rows in
  // bf16.
  const bool is_f32 = op.outputs[0].dtype == VL_F32;
  const bool skips = backend::volume(window.kernel) == 1 && backend::volume(window.stride) > 1;
  if (skips && (is_f32 || op.conv.in_channels < 32 * op.conv.groups)) return false;
  return is_f32 || window.dilation[0] * window.dilation[1] == 1;
}

KernelPointer onednn_kernel(const vl_task& task) try {
  return std::make_unique<OnednnKernel>(task);
} catch (const dnnl::error& error) {
  if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
  throw backend::Unsupported(error.what());
}

}  // namespace volute::cpu
