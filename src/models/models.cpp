#include <volute/models.hpp>

#include <array>

namespace volute::models {
namespace {

using Made = std::unique_ptr<nn::Layer>;

struct Entry {
  const char* name;
  Made (*make)(const Options&);
};

template <class Model>
Made construct(const Options& options) {
  return std::make_unique<Model>(options);
}

template <ResNet (*Make)(const Options&)>
Made resnet(const Options& options) {
  return std::make_unique<ResNet>(Make(options));
}

template <int Dimensions>
Made unet(const Options& options) {
  return std::make_unique<UNet>(UNetDesign{.dimensions = Dimensions}, options);
}

constexpr std::array<Entry, 10> zoo{{{"resnet18", resnet<resnet18>},
                                     {"resnet50", resnet<resnet50>},
                                     {"resnext50_32x4d", resnet<resnext50_32x4d>},
                                     {"mobilenet_v2", construct<MobileNetV2>},
                                     {"efficientnet_b0", construct<EfficientNetB0>},
                                     {"convnext_tiny", construct<ConvNeXtTiny>},
                                     {"unet2d", unet<2>},
                                     {"unet3d", unet<3>},
                                     {"vocoder", construct<Vocoder>},
                                     {"vocoder_discriminator", construct<VocoderDiscriminator>}}};

}  // namespace

Tensor PooledClassifier::forward(const Tensor& x) const { return classifier(features(x).mean({2, 3})); }

std::vector<std::string> names() {
  std::vector<std::string> result;
  result.reserve(zoo.size());
  for (const Entry& entry : zoo) result.emplace_back(entry.name);
  return result;
}

std::unique_ptr<nn::Layer> create(std::string_view name, const Options& options) {
  std::string known;
  for (const Entry& entry : zoo) {
    if (entry.name == name) return entry.make(options);
    known += (known.empty() ? "" : ", ") + std::string(entry.name);
  }
  throw Error("unknown model \"" + std::string(name) + "\": the models are " + known);
}

}  // namespace volute::models
