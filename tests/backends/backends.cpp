// The table of `volute check-backend` on each backend, and on the core's lowering.
#include <volute/ops/conv.hpp>
#include <volute/ops/pool.hpp>
#include <volute/ops/random.hpp>
#include <volute/runtime.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "check/check.hpp"
#include "support/plugin_table.hpp"

namespace {

namespace vl = volute;
using Catch::Matchers::ContainsSubstring;

vl::Device device_or_skip(const char* name) {
  try {
    return vl::Device(name);
  } catch (const vl::Error& error) {
    SKIP(error.what());
  }
  return {};
}

vl::check::Report expect_to_pass(const vl::Device& device, const vl::check::Options& options = {}) {
  vl::check::Report report = vl::check::run(device, options);
  for (const vl::check::Failure& failure : report.failures) {
    FAIL_CHECK(failure.name << ", algorithm " << failure.algorithm.value_or(-1) << ": " << failure.reason);
  }
  CHECK(report.runs > 0);
  return report;
}

template <vl_op_kind... Kinds>
void decline(vl_backend& table) {
  table.algorithms = [](vl_device* device, const vl_task* task, vl_algorithm* names, std::int32_t capacity) {
    return ((task->ops[0].kind == Kinds) || ...) ? 0 : original().algorithms(device, task, names, capacity);
  };
}

vl::Device forward_only() { return altered("forward-only", decline<VL_CONV_DATA_GRAD, VL_CONV_WEIGHT_GRAD>); }

}  // namespace

TEST_CASE("cpu agrees with the reference", "[cpu]") {
  const vl::check::Report report = expect_to_pass(device_or_skip("cpu"));
  CHECK(report.skipped.empty());
  for (const std::string& name : report.lowered) CHECK(name.ends_with("f64"));
}

TEST_CASE("cpu agrees with the reference at any thread count", "[threads]") {
  const vl::Device cpu = device_or_skip("cpu");
  for (const int threads : {1, 2, 5}) {
    CAPTURE(threads);
    vl::set_threads(threads);
    expect_to_pass(cpu, {.filter = "f32", .seed = static_cast<std::uint32_t>(threads + 1)});
  }
  vl::set_threads(0);
}

TEST_CASE("cuda agrees with the reference", "[cuda]") {
  const vl::check::Report report = expect_to_pass(device_or_skip("cuda"));
  CHECK(report.skipped.empty());
}

TEST_CASE("the table fails a backend that is wrong", "[core]") {
  const vl::Device shifted = altered("shifted", [](vl_backend& table) {
    table.prepare = [](vl_device* device, const vl_task* task, const char* algorithm, vl_kernel** kernel,
                       vl_kernel_info* info) {
      vl_task changed = *task;
      vl_op op = task->ops[0];
      if (op.kind == VL_CONV_FORWARD && op.conv.window.before[2] > 0) {
        --op.conv.window.before[2];
        ++op.conv.window.after[2];
        changed.ops = &op;
      }
      return original().prepare(device, &changed, algorithm, kernel, info);
    };
  });
  CHECK_FALSE(vl::check::run(shifted, {.filter = "depthwise f32", .algorithm = 0}).failures.empty());
}

TEST_CASE("a backend that declines both gradients gets them as forward convolutions", "[core]") {
  for (const std::string path : {"no-group", "depthwise", "grouped"}) {
    CAPTURE(path);
    const vl::check::Report report = expect_to_pass(forward_only(), {.filter = path + " f32", .algorithm = 0});
    CHECK(report.lowered.size() > 5);
  }
}

TEST_CASE("lowering makes no loop over groups", "[core]") {
  const vl::Device device = forward_only();
  const auto records = [&](std::int64_t groups) {
    const vl::Tensor x = vl::randn({2, 64, 7, 7}, {.device = device}).requiring_grad();
    const vl::Tensor w = vl::randn({64, 64 / groups, 3, 3}, {.device = device}).requiring_grad();
    const vl::Tensor y = vl::conv(x, w, {.stride = 2, .groups = groups}).sum();
    vl::flush();
    const vl::WorkStats before = vl::work_stats(device);
    y.backward();
    vl::flush();
    CHECK(vl::work_stats(device).lowered_ops == before.lowered_ops + 2);
    return vl::work_stats(device).records - before.records;
  };
  CHECK(records(32) == records(2));
  CHECK(records(64) <= records(2));
}

TEST_CASE("what cannot be lowered runs on the default device, with one warning, unless that is forbidden", "[core]") {
  const vl::Device device = altered("no-pool", decline<VL_POOL>);
  const vl::Tensor x = vl::randn({1, 2, 4, 4});
  std::vector<std::string> warnings;
  vl::set_log_sink([&](vl::LogLevel /*level*/, std::string_view message) { warnings.emplace_back(message); });
  const vl::Tensor y = vl::max_pool(vl::max_pool(x.to(device), 2), 2);
  vl::set_log_sink({});
  CHECK(y.device() == device);
  CHECK(y.to_vector<float>() == x.max({2, 3}).to_vector<float>());
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], ContainsSubstring("pool: no-pool cannot"));

  vl::allow_fallback(false);
  CHECK_THROWS_WITH(vl::max_pool(x.to(device), 2), ContainsSubstring("pool: no-pool cannot"));
  vl::allow_fallback(true);
}

TEST_CASE("a backend with a taken name, another ABI version or no memory is not registered", "[core]") {
  vl_backend table = original();
  CHECK_THROWS_WITH(vl::register_backend(table), ContainsSubstring("already"));
  table.name = "future";
  ++table.abi_version;
  CHECK_THROWS_WITH(vl::register_backend(table), ContainsSubstring("ABI version"));
  CHECK_THROWS_WITH(vl::Device("future"), ContainsSubstring("unknown device") && ContainsSubstring("reference"));
  const auto without_memory = [](vl_backend& changed) {
    changed.allocate = nullptr;
    changed.open = [](std::int32_t /*index*/, vl_device** /*device*/, vl_device_info* /*info*/) { return VL_OK; };
  };
  CHECK_THROWS_WITH(altered("no-memory", without_memory), ContainsSubstring("lacks memory"));
}

// CMakeLists.txt puts them in VOLUTE_BACKEND_PATH.
TEST_CASE("broken plugins are listed with the reason, and the others work", "[plugins]") {
  std::map<std::string, std::string> failures;
  for (const vl::BackendStatus& status : vl::backends()) failures[status.name] = status.failure;
  if (!failures.contains("corrupt")) SKIP("VOLUTE_BACKEND_PATH does not name the broken plugins");
  CHECK_THAT(failures.at("newer"), ContainsSubstring("ABI version " + std::to_string(VL_ABI_VERSION + 1)));
  CHECK_THAT(failures.at("orphan"), ContainsSubstring("libabsent"));
  CHECK_THAT(failures.at("hollow"), ContainsSubstring("lacks"));
  CHECK_THAT(failures.at("corrupt"), ContainsSubstring("libvolute-corrupt"));
  CHECK_THAT(failures.at("truncated"), ContainsSubstring("libvolute-truncated"));
  CHECK_THROWS_WITH(vl::Device("orphan"), ContainsSubstring("not available") && ContainsSubstring("libabsent"));
  CHECK(failures.at("reference").empty());
  CHECK(vl::rand({5}, {.device = vl::best_device()}).max().item<float>() < 1);
}
