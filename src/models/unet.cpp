#include <volute/models/unet.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>

namespace volute::models {
namespace {

nn::Sequential double_conv(int dimensions, std::int64_t in, std::int64_t out) {
  const nn::ConvOptions options{.padding = 1, .bias = false};
  return nn::Sequential(nn::ConvBase(dimensions, in, out, 3, options), nn::BatchNormBase(dimensions, out, {}),
                        nn::ReLU(), nn::ConvBase(dimensions, out, out, 3, options),
                        nn::BatchNormBase(dimensions, out, {}), nn::ReLU());
}

}  // namespace

UNet::UNet(const UNetDesign& design, const Options& options)
    : head(design.dimensions, design.width, options.classes.value_or(2), 1, {}) {
  std::int64_t width = design.width;
  down.push_back(double_conv(design.dimensions, options.channels.value_or(3), width));
  for (int level = 0; level < design.depth; ++level, width *= 2)
    down.push_back(double_conv(design.dimensions, width, 2 * width));
  for (int level = 0; level < design.depth; ++level, width /= 2) {
    up.emplace_back(design.dimensions, width, width / 2, 2, nn::ConvTransposeOptions{.stride = 2});
    merge.push_back(double_conv(design.dimensions, width, width / 2));
  }
}

Tensor UNet::forward(const Tensor& x) const {
  std::vector<Tensor> skips;
  Tensor y = down[0](x);
  for (std::size_t level = 1; level < down.size(); ++level) y = down[level](max_pool(skips.emplace_back(y), 2));
  for (std::size_t level = 0; level < up.size(); ++level, skips.pop_back()) {
    y = up[level](y);
    // Pooling drops the last cell of an odd size.
    std::vector<std::int64_t> amounts;
    for (int axis = y.rank() - 1; axis >= 2; --axis)
      amounts.insert(amounts.end(), {0, skips.back().size(axis) - y.size(axis)});
    y = merge[level](cat({skips.back(), pad(y, amounts)}, 1));
  }
  return head(y);
}

}  // namespace volute::models
