// Prints how many pictures a second the loader delivers. loader.py runs it beside PyTorch.
#include <volute/data/loader.hpp>
#include <volute/image.hpp>
#include <volute/runtime.hpp>

#include <chrono>
#include <cstdio>
#include <exception>
#include <string>

namespace vl = volute;

int main(int argc, char** argv) try {
  if (argc != 5) throw vl::Error("usage: compare-loader FOLDER BATCH WORKERS EPOCHS");
  const int epochs = std::stoi(argv[4]);
  // The workers have the cores, so normalising takes one thread, as it does in each of PyTorch's workers.
  vl::set_threads(1);
  const vl::data::ImageFolder pictures(argv[1], {.framing = {.size = 224, .min_area = 0.08, .flip = 0.5}});
  vl::data::Loader loader(pictures, {.batch_size = std::stoi(argv[2]), .shuffle = true, .workers = std::stoi(argv[3])});
  const auto take_epoch = [&] {
    for (const vl::TensorMap& batch : loader) {
      const vl::Tensor inputs = vl::data::normalize(batch.at("image"));
      vl::synchronize();
    }
  };

  take_epoch();
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 0; epoch < epochs; ++epoch) take_epoch();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  std::printf("%.1f\n", epochs * pictures.size() / taken.count());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
