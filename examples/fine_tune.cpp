// Fine-tunes resnet18 on a folder of pictures for each class. Run it again to go on from its checkpoint, or under
// mpirun to share the work.
//
//   fine_tune PICTURES OUT [WEIGHTS [EPOCHS]]
#include <volute/image.hpp>
#include <volute/volute.hpp>

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>

namespace vl = volute;

int main(int argc, char** argv) try {
  if (argc < 3) throw vl::Error("usage: fine_tune PICTURES OUT [WEIGHTS [EPOCHS]]");
  const std::filesystem::path out = argv[2];
  const std::int64_t epochs = argc > 4 ? std::stoll(argv[4]) : 5;
  const vl::distributed::World world;
  const vl::Device device = world.own_device();

  const vl::data::ImageFolder pictures(argv[1], {.framing = {.size = 224, .min_area = 0.35, .flip = 0.5}});
  vl::data::Loader loader(pictures, {.batch_size = 32, .shuffle = true, .device = device, .shard = world.shard()});

  const auto model = vl::models::create("resnet18", {.classes = std::ssize(pictures.list().classes)});
  if (argc > 3) {
    // A last layer for other classes does not fit, and keeps its fresh weights.
    const vl::nn::LoadReport report = model->load_state_dict(vl::load(argv[3]), {.strict = false});
    if (!report.missing_keys.empty()) throw vl::Error("the weights lack " + report.missing_keys.front());
  }
  model->to(device);
  const vl::distributed::DataParallel parallel(*model, world);
  vl::optim::AdamW optimizer(model->parameters(), {.learning_rate = 1e-3});
  vl::optim::CosineAnnealingLR schedule(optimizer, epochs * loader.size());

  vl::Checkpoint checkpoint;
  checkpoint.add("model", *model).add("optimizer", optimizer).add("schedule", schedule).add("loader", loader);
  std::filesystem::create_directories(out);
  if (std::filesystem::exists(out / "checkpoint.safetensors")) checkpoint.load(out / "checkpoint.safetensors");

  while (loader.epoch() < epochs) {
    vl::Tensor right = vl::zeros({}, {vl::DType::i64, device});
    for (const vl::TensorMap& batch : loader) {
      const vl::Tensor& labels = batch.at("label");
      const vl::Tensor logits = (*model)(vl::data::normalize(batch.at("image")));
      right += (logits.argmax(1) == labels).sum();
      optimizer.zero_grad();
      parallel.backward(vl::cross_entropy(logits, labels), labels.size(0));
      optimizer.step();
      schedule.step();
    }
    const double accuracy = world.sum(right).item<double>() / pictures.size();
    if (world.rank() != 0) continue;
    std::cout << "epoch " << loader.epoch() << ": training accuracy " << accuracy << '\n';
    checkpoint.save(out / "checkpoint.safetensors");
  }
  if (world.rank() == 0) vl::save(out / "model.safetensors", model->state_dict());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
