// What environment variables turn on: the eager mode, the log, the profiler and the disk cache.
#include <volute/ops.hpp>
#include <volute/optim/rules.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <future>
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "support/scratch_folder.hpp"

namespace nn = volute::nn;
using Catch::Matchers::ContainsSubstring;
using vl::Tensor;

// The tests below run this in a process of its own, since the variables are read once.
TEST_CASE("some training", "[.]") {
  static const nn::Sequential net = small_net();
  vl::optim::SGD optimizer(net.parameters());
  thread_local Tensor pending_at_exit;
  for (int step = 0; step < 12; ++step) {
    vl::square(net(vl::randn({2, 4, 8, 8}, on_device()))).mean().backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  CHECK(vl::isfinite(net.parameters()[0]).min().item<bool>());
  pending_at_exit = net.parameters()[0].value() + 1;
  std::printf("%d tuned; %s\n", static_cast<int>(work().tuned_kernels),
              work().kernels > work().records * 3 / 4 ? "unfused" : "fused well");
}

TEST_CASE("VOLUTE_EAGER turns fusion off") {
  CHECK_THAT(run_in_new_process("VOLUTE_EAGER=1", "some training"), ContainsSubstring("unfused"));
  CHECK_THAT(run_in_new_process("VOLUTE_EAGER=0", "some training"), ContainsSubstring("fused well"));
}

TEST_CASE("VOLUTE_LOG sets the level, and a misspelt one is reported") {
  CHECK_THAT(run_in_new_process("VOLUTE_LOG=debug", "some training"), ContainsSubstring("plan for"));
  CHECK_THAT(run_in_new_process("VOLUTE_LOG=verbose", "some training"), ContainsSubstring("not verbose"));
}

TEST_CASE("VOLUTE_PROFILE writes a trace and a table") {
  const ScratchFolder folder;
  const std::string table = run_in_new_process("VOLUTE_PROFILE='" + folder / "trace.json" + "'", "some training");
  CHECK_THAT(table, ContainsSubstring("x floor") && ContainsSubstring("conv_weight_grad"));
  std::string names;
  std::string notes;
  for (const auto& event : nlohmann::json::parse(read_file(folder / "trace.json"))) {
    REQUIRE((event.at("ph") == "X" && event.at("ts") >= 0 && event.at("dur") >= 0));
    names += event.at("name").get<std::string>();
    notes += event.at("args").at("note").get<std::string>();
  }
  CHECK_THAT(names, ContainsSubstring("conv_forward f32 n2 c4>16"));
  CHECK_THAT(notes, ContainsSubstring("not replayed: ") && ContainsSubstring("it is a reduction"));
  if (device_replays()) CHECK_THAT(names, ContainsSubstring("replay of"));
}

TEST_CASE("the disk cache saves tuning, and a damaged or unusable one does no harm") {
  if (test_device().backend() == "reference" || vl::Device().backend() == "reference") SKIP("nothing is tuned");
  const ScratchFolder folder;
  const auto train = [&](const std::string& cache) {
    return "\n" + run_in_new_process("VOLUTE_CACHE_DIR='" + cache + "'", "some training");
  };
  const auto tunes_nothing = ContainsSubstring("\n0 tuned");
  auto rival = std::async(std::launch::async, train, folder.path());
  const std::string first = train(folder.path());
  CHECK_FALSE((tunes_nothing.match(rival.get()) && tunes_nothing.match(first)));
  CHECK_THAT(train(folder.path()), tunes_nothing);

  std::size_t place = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder.path())) {
    std::string bytes = read_file(entry.path());
    place += 7;
    bytes[place % bytes.size()] ^= 1;
    write_file(entry.path(), place % 2 == 0 ? bytes : bytes.substr(0, place % bytes.size()));
  }
  CHECK_THAT(train(folder.path()), !tunes_nothing);
  write_file(folder / "a file", "");
  CHECK_THAT(train(folder / "a file/cache"), !tunes_nothing);
}
