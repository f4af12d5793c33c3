// The CPU backend: which algorithms it offers for a task, and in what order.
#include <hwy/targets.h>
#include <hwy/timer.h>
#include <oneapi/dnnl/dnnl.h>

#include <map>

#include "kernels.hpp"
#include "products/operands.hpp"
#include "simd/products.hpp"

namespace volute::cpu {
namespace {

bool has(dnnl_cpu_isa_t wanted) { return (dnnl_get_effective_cpu_isa() & wanted) == wanted; }

// Only oneDNN's kernels use the processor's 16-bit products. Ours widen to f32.
bool has_native_products(vl_dtype dtype) {
  return HWY_ARCH_X86 && ((dtype == VL_BF16 && has(dnnl_cpu_isa_avx512_core_bf16)) ||
                          (dtype == VL_F16 && has(dnnl_cpu_isa_avx512_core_amx_fp16)));
}

using Names = std::vector<std::string>;

Names matmul_algorithms(const vl_task& task) {
  const bool native = has_native_products(task.ops[0].outputs[0].dtype);
  if (backend::is_chain(task)) return native ? Names{} : Names{"matmul"};
  return native ? Names{"onednn", "matmul"} : Names{"matmul", "onednn"};
}

Names conv_algorithms(const vl_task& task) {
  const vl_op& op = task.ops[0];
  const vl_conv& conv = op.conv;
  const vl_window& window = conv.window;
  const int64_t width = std::min(conv.in_channels, conv.out_channels) / conv.groups;
  const bool lanes = suits_lanes(conv);
  const bool winograd = suits_winograd(conv);
  const bool trusted = suits_onednn(op);
  const bool native = trusted && has_native_products(op.outputs[0].dtype) && !lanes;

  Names names{"unfolding"};
  if (lanes) names = width == 1 ? Names{"lanes"} : Names{"lanes", "unfolding"};
  if (lanes && backend::volume(window.kernel) <= 49) names.emplace_back("small-lanes");
  if (winograd) {
    // With few tiles, transforming the filter costs more than it saves.
    const bool pays =
        conv.batch * backend::volume(window.output) >= 128 && std::min(window.output[1], window.output[2]) > 2;
    names.insert(pays ? names.begin() : names.end(), "winograd");
  }
  if (suits_planar(op)) {
    const bool pays = backend::volume(window.kernel) > 1 && window.output[2] >= 32 &&
                      std::max(conv.in_channels, conv.out_channels) >= 16;
    names.insert(pays ? names.begin() : names.end(), "planar");
  }
  if (backend::is_chain(task)) {
    // Unfolding would run the loop again for each tap.
    const bool repeats = task.before[op.kind == VL_CONV_WEIGHT_GRAD ? 1 : 0] != nullptr &&
                         backend::volume(window.kernel) > 1 && names[0] == "unfolding";
    return native || repeats ? Names{} : names;
  }
  if (trusted) names.insert(native ? names.begin() : names.end(), "onednn");
  return names;
}

class Device : public backend::Device {
 public:
  static int start(const vl_host& /*host*/) {
    // ONEDNN_MAX_CPU_ISA limits our kernels as well.
    if (HWY_ARCH_X86 && !has(dnnl_cpu_isa_avx512_core) && (hwy::SupportedTargets() & HWY_AVX3) != 0) {
      hwy::DisableTargets((has(dnnl_cpu_isa_avx2) ? HWY_AVX2 : HWY_SSE2) - 1);
    }
    return 1;
  }

  explicit Device(int /*index*/) {
    char processor[100]{};
    hwy::platform::GetCpuString(processor);
    const dnnl_version_t& version = *dnnl_version();
    const int threads = thread_limit({});
    const int64_t lanes = products().lanes;
    describe(std::string(processor) + ", " + std::to_string(threads) + " threads, " + std::to_string(32 * lanes) +
             "-bit vectors; oneDNN " + std::to_string(version.major) + '.' + std::to_string(version.minor) + '.' +
             std::to_string(version.patch));
    info.priority = 10;
    info.is_host = 1;
    info.resamples = 1;
    info.dlpack_type = 1;  // kDLCPU
    info.dtypes = (2U << VL_BOOL) - 1;
    // Nominal: two vector units at 3.5 GHz, and a core's share of a server's memory.
    info.f32_flops = threads * 14e9 * static_cast<double>(lanes);
    info.half_flops = info.f32_flops * (has_native_products(VL_BF16) ? 2 : 1);
    info.bytes_per_second = std::min(threads * 30e9, 200e9);
  }

  Names algorithms(const vl_task& task) override {
    const vl_op& op = task.ops[0];
    const bool is_product = op.kind == VL_MATMUL || backend::is_conv(op.kind);
    if (task.op_count > 1 || (backend::is_chain(task) && !(is_product && takes_chain(task)))) return {};
    if (op.kind == VL_MAP) return {"map"};
    if (op.kind == VL_REDUCE) return suits_reduce(op) ? Names{"reduce"} : Names{};
    if (backend::is_along_axis(op.kind)) return {"lines"};
    if (working_dtype(op.outputs[0].dtype) != VL_F32) return {};
    if (!is_product) return {"pool"};
    return op.kind == VL_MATMUL ? matmul_algorithms(task) : conv_algorithms(task);
  }

  KernelPointer prepare(const vl_task& task, std::string_view algorithm) override {
    static const std::map<std::string_view, KernelPointer (*)(const vl_task&)> makers{
        {"map", map_kernel},           {"reduce", reduce_kernel},
        {"lines", line_kernel},        {"pool", pool_kernel},
        {"matmul", matmul_kernel},     {"unfolding", unfolding_kernel},
        {"lanes", lanes_kernel},       {"small-lanes", small_lanes_kernel},
        {"winograd", winograd_kernel}, {"planar", planar_kernel},
        {"onednn", onednn_kernel}};
    return makers.at(algorithm)(task);
  }
};

}  // namespace
}  // namespace volute::cpu

const vl_backend* volute_backend() { return volute::backend::table<volute::cpu::Device>("cpu"); }
