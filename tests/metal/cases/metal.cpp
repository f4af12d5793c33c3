// What `volute check-backend` does not show: that the stand-in is strict, and how the backend meets MPSGraph's faults.
#include <volute/ops.hpp>
#include <volute/runtime.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "metal/stand_in/metal.hpp"
#include "queue.hpp"

namespace {

namespace vl = volute;
namespace api = volute::metal::api;
using Catch::Matchers::ContainsSubstring;
using vl::metal::Graph;
using vl::metal::Id;
using vl::metal::Pool;
using vl::metal::Queue;
using vl::metal::Sizes;
using vl::metal::Value;

vl::Device metal() {
  static const vl::Device device = (vl::register_backend(*volute_backend()), vl::Device("metal"));
  return device;
}

void check_refused(const char* reason, const std::function<void()>& work) {
  CHECK_THROWS_WITH(work(), ContainsSubstring(reason));
  CHECK(stand_in::take_refusals() == 1);
}

struct Gpu {
  Pool pool;
  Queue queue{objc_autorelease(MTLCreateSystemDefaultDevice())};
  Graph graph;

  Value placeholder(const Sizes& shape, vl_dtype dtype = VL_F32) {
    return graph.make(dtype, shape, api::placeholder, vl::metal::list(shape), vl::metal::data_type(dtype));
  }

  void convolve(const Sizes& x, const Sizes& w) {
    Id window = api::conv2d_descriptor(1, 1, 1, 1, 1, 0, 0, 0, 0, api::MPSGraphPaddingStyleExplicit,
                                       api::MPSGraphTensorNamedDataLayoutNHWC, api::MPSGraphTensorNamedDataLayoutOIHW);
    graph.make(VL_F32, x, api::conv2d, placeholder(x).tensor, placeholder(w).tensor, window);
  }

  // Encodes a copy of a byte, and returns where it will arrive.
  const char* copy(char value) {
    Id from = queue.buffer(1);
    Id to = queue.buffer(1);
    *static_cast<char*>(api::contents(from)) = value;
    queue.encode(
        [&](Id commands) { vl::metal::copy(commands, vl::metal::array_at({from, 0}, VL_U8, 1), VL_U8, {to, 0}); });
    return static_cast<const char*>(api::contents(to));
  }
};

using Function = std::function<vl::Tensor(const vl::Tensor&)>;

// Compares a function of noise with the reference's, and returns how many of its ops left the device.
std::int64_t fallbacks_of(const vl::Shape& shape, const Function& function) {
  const vl::Device reference("reference");
  const vl::Tensor x = vl::randn(shape, {.device = reference});
  const std::int64_t before = vl::work_stats(metal()).fallback_ops;
  const vl::Tensor actual = function(x.to(metal())).to(reference).to(vl::DType::f64);
  const vl::Tensor expected = function(x).to(vl::DType::f64);
  CHECK(vl::norm(actual - expected).item<double>() <= 2e-5 * vl::norm(expected).item<double>());
  return vl::work_stats(metal()).fallback_ops - before;
}

// All three passes, with the start of x as the filter.
Function convolutions(const vl::Shape& filter) {
  return [filter](const vl::Tensor& x) {
    const vl::Tensor w = x.flatten().slice(0, 0, filter.numel()).reshape(filter);
    const vl::Tensor y = vl::conv(x, w);
    return vl::cat({y.flatten(), vl::conv_data_grad(y, w, x.shape()).flatten(),
                    vl::conv_weight_grad(y, x, filter).flatten() / static_cast<double>(y.numel())});
  };
}

}  // namespace

TEST_CASE_METHOD(Gpu, "the stand-in refuses wrong messages and dead objects") {
  const vl::metal::Method<Id()> unknown("MTLDevice", "newCommandQueues");
  check_refused("no class has the selector", [&] { unknown(queue.device()); });
  check_refused("lacks the selector", [&] { api::contents(queue.device()); });
  check_refused("was given for an MTLCommandQueue", [&] { api::commands(queue.device()); });
  Id dead = nullptr;
  {
    const Pool inner;
    dead = queue.buffer(4);
  }
  check_refused("has been freed", [&] { api::contents(dead); });
}

TEST_CASE("the stand-in refuses to autorelease with no pool") {
  Id device = MTLCreateSystemDefaultDevice();
  check_refused("no pool", [&] { objc_autorelease(device); });
  objc_release(device);
}

TEST_CASE_METHOD(Gpu, "the stand-in refuses what MPSGraph gets wrong") {
  convolve({65535, 1, 255, 1}, {1, 1, 1, 255});
  check_refused("reaches 256", [&] { convolve({1, 1, 256, 1}, {1, 1, 1, 256}); });
  check_refused("batch of over 65,535", [&] { convolve({65536, 1, 1, 1}, {1, 1, 1, 1}); });
  check_refused("side of over 65,536", [&] { convolve({1, 1, 65537, 1}, {1, 1, 1, 1}); });
  check_refused("among the last four", [&] { graph.reduce(api::cumulative_sum, placeholder({2, 2, 2, 2, 2}), 0); });
  check_refused("do not broadcast", [&] { graph.apply(api::add, placeholder({2}), placeholder({3})); });
  check_refused("types differ", [&] { graph.apply(api::add, placeholder({2}), placeholder({2}, VL_I32)); });
  check_refused("is empty", [&] { placeholder({2, 0}); });
  check_refused("is empty", [&] { api::new_buffer(queue.device(), 0, api::MTLResourceStorageModeShared); });
  check_refused("not large enough", [&] { vl::metal::array_at({queue.buffer(8), 4}, VL_F32, 2); });
}

TEST_CASE_METHOD(Gpu, "the stand-in reorders an executable's feeds") {
  const Value a = graph.scalar(0, VL_F32);
  const Value b = graph.scalar(1, VL_F32);
  graph.store(vl::metal::dense({}, {1}), graph.apply(api::subtract, a, b));
  CHECK(api::object_at(api::feed_tensors(graph.compile(queue.device())), 0) == b.tensor);
}

TEST_CASE_METHOD(Gpu, "work waits for its commit, and encoding waits for nothing") {
  const char* result = copy('a');
  CHECK(*result != 'a');
  const auto batch = queue.commit();
  CHECK(*result != 'a');
  queue.wait(*batch);
  CHECK(*result == 'a');
}

TEST_CASE_METHOD(Gpu, "events count the GPU's working time alone") {
  const auto start = queue.commit();
  for (int i = 0; i < 3; ++i) {
    copy('a');
    queue.commit();
  }
  const auto end = queue.commit();
  queue.wait(*end);
  CHECK(end->busy_seconds - start->busy_seconds == 3);
}

TEST_CASE_METHOD(Gpu, "a failed command buffer is reported by every later wait") {
  stand_in::fail_next_commands("page fault");
  copy('a');
  queue.commit();
  for (int i = 0; i < 2; ++i) {
    copy('b');
    CHECK_THROWS_WITH(queue.wait(*queue.commit()), ContainsSubstring("page fault"));
  }
}

TEST_CASE("convolutions that MPSGraph gets wrong are declined, and no others") {
  CHECK(fallbacks_of({1, 1, 600}, convolutions({1, 1, 255})) == 0);
  CHECK(fallbacks_of({1, 1, 600}, convolutions({1, 1, 256})) > 0);
  CHECK(fallbacks_of({65535, 1, 1}, convolutions({1, 1, 1})) == 0);
  CHECK(fallbacks_of({65536, 1, 1}, convolutions({1, 1, 1})) > 0);
  CHECK(fallbacks_of({1, 1, 65536}, convolutions({1, 1, 2})) == 0);
  CHECK(fallbacks_of({1, 1, 65538}, convolutions({1, 1, 2})) > 0);
}

TEST_CASE("MPSGraph's other faults are avoided on the device") {
  const auto check = [](const vl::Shape& shape, const Function& function) {
    CHECK(fallbacks_of(shape, function) == 0);
  };
  check({2, 3, 2, 3, 2, 3}, [](const vl::Tensor& x) { return vl::cumsum(x, 0); });
  check({3, 2, 2, 3, 2, 3}, [](const vl::Tensor& x) { return vl::argsort(x, 0); });
  check({2, 3, 2, 3, 2, 3}, [](const vl::Tensor& x) { return x.sum({0, 2, 4}); });
  check({5, 7}, [](const vl::Tensor& x) { return vl::gather(x > 0, 1, vl::argsort(x, 1)); });
  check({4, 4, 3}, [](const vl::Tensor& x) { return vl::conv(x.reshape({1, 4, 12}), x.slice(0, 1, 3)); });
  check({8, 4, 1}, [](const vl::Tensor& x) { return vl::conv(x, x.slice(0, 4, 8)); });
  check({1, 1, 65540}, [](const vl::Tensor& x) { return vl::pad(x, {2, 3}, vl::PaddingMode::reflect); });
}

TEST_CASE("a deterministic scatter leaves the device only where the order of its sums could vary") {
  const auto scatter = [](std::int64_t count) {
    return [count](const vl::Tensor& x) {
      const vl::Tensor index = vl::zeros({4, count}, {.dtype = vl::DType::i64, .device = x.device()});
      return vl::scatter_add(x, 1, index, x.slice(1, 0, count));
    };
  };
  CHECK(fallbacks_of({4, 5}, scatter(3)) == 0);
  vl::deterministic(true);
  CHECK(fallbacks_of({4, 5}, scatter(1)) == 0);
  CHECK(fallbacks_of({4, 5}, scatter(3)) == 1);
  vl::deterministic(false);
}

TEST_CASE("a changing scalar compiles nothing new, and objects do not pile up") {
  vl::Tensor x = vl::zeros({16}, {.device = metal()});
  const auto objects_after_adding = [&](int first, int last) {
    for (int i = first; i <= last; ++i) {
      x = x + (i + 0.5);
      vl::flush();
    }
    vl::synchronize(metal());
    return stand_in::live_objects().size();
  };
  const std::size_t settled = objects_after_adding(1, 10);
  CHECK(objects_after_adding(11, 200) == settled);
  CHECK(x.max().item<float>() == 100 * 201 + 200 * 0.5);
}

TEST_CASE("what the device cannot hold gets a clear error") {
  CHECK_THROWS_WITH(vl::zeros({2}, {.dtype = vl::DType::f64, .device = metal()}), ContainsSubstring("f64"));
  const vl::Tensor one = vl::ones({1}, {.device = metal()});
  vl::flush();
  CHECK_THROWS_WITH(one.expand({std::int64_t{1} << 31}).sum().item<float>(), ContainsSubstring("2^31 elements"));
  const vl::Shape too_large{(std::int64_t{1} << 30) + 1};
  CHECK_THROWS_AS(vl::cumsum(one.expand(too_large), 0).max().item<float>(), vl::OutOfMemory);
  CHECK((one + 1).item<float>() == 2);
}

// CTest expects the audit at the end of the process to name it.
TEST_CASE_METHOD(Gpu, "a planted leak", "[.planted-leak]") {
  CHECK(metal().backend() == "metal");
  objc_retain(queue.buffer(4));
}
