#include <dlpack/dlpack.h>
#include <volute/io/exchange.hpp>
#include <volute/ops.hpp>
#include <volute/runtime.hpp>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <numeric>
#include <random>

namespace {

namespace vl = volute;
using Catch::Matchers::ContainsSubstring;
using Floats = std::vector<float>;
using vl::Tensor;

// Each element's offset, in row-major order.
std::vector<std::int64_t> offsets_of(const vl::Shape& shape, const vl::Ints& strides) {
  std::vector<std::int64_t> offsets(shape.numel());
  for (std::int64_t i = 0; i < shape.numel(); ++i) {
    std::int64_t rest = i;
    for (int axis = shape.size() - 1; axis >= 0; rest /= shape[axis--])
      offsets[i] += rest % shape[axis] * strides[axis];
  }
  return offsets;
}

}  // namespace

TEST_CASE("strided buffers are read and written at their elements, and nowhere else") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int rank = trial % 5;
    vl::Shape shape = vl::Shape::filled(rank, 0);
    vl::Ints strides = shape;
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    std::int64_t step = 1 + trial % 3 / 2;
    for (const int axis : order) {
      shape[axis] = static_cast<std::int64_t>(random() % 12 + 2) / 3;
      strides[axis] = random() % 4 == 0 ? -step : step;
      step = step * std::max<std::int64_t>(shape[axis], 1) + static_cast<std::int64_t>(random() % 3 / 2);
    }
    CAPTURE(shape, strides);
    Floats memory(2 * step + 8);
    std::iota(memory.begin(), memory.end(), 1.0F);
    const std::int64_t start = step + trial % 4;
    Floats values;
    Floats written = memory;
    for (const std::int64_t offset : offsets_of(shape, strides)) {
      values.push_back(memory[start + offset]);
      written[start + offset] *= -1;
    }
    const Tensor copied = vl::from_buffer(&memory[start], shape, {.strides = strides});
    const auto borrowed = [&] { return vl::borrow_buffer(&memory[start], shape, [] {}, {.strides = strides}); };
    REQUIRE(borrowed().to_vector<float>() == values);
    REQUIRE((borrowed() * 2).sum().item<float>() == 2 * std::reduce(values.begin(), values.end()));
    vl::to_buffer(-copied.to(vl::DType::f64), &memory[start], {.strides = strides});
    REQUIRE(memory == written);
    REQUIRE(copied.to_vector<float>() == values);
  }
}

TEST_CASE("a borrowed buffer is never written, and is released once, after its last use") {
  const Floats memory{-1, 2, -3, 4};
  int releases = 0;
  Tensor x = vl::borrow_buffer(memory.data(), {4}, [&] { ++releases; });
  x = vl::relu(x.set({{0, 1}}, 7));
  CHECK(releases == 0);
  CHECK(x.to_vector<float>() == Floats{7, 2, 0, 4});
  CHECK(releases == 1);
  CHECK(memory == Floats{-1, 2, -3, 4});
}

TEST_CASE("a wrong description of a buffer is refused") {
  Floats memory(4);
  CHECK_THROWS_WITH(vl::from_buffer(nullptr, {2}), ContainsSubstring("null"));
  CHECK_THROWS_WITH(vl::from_buffer(reinterpret_cast<char*>(memory.data()) + 1, {2}), ContainsSubstring("aligned"));
  CHECK_THROWS_WITH(vl::from_buffer(memory.data(), {2, 2}, {.strides = {1}}), ContainsSubstring("strides"));
  CHECK_THROWS_WITH(vl::from_buffer(memory.data(), {-2}), ContainsSubstring("-2"));
  CHECK_THROWS_WITH(vl::borrow_buffer(memory.data(), {2}, {}), ContainsSubstring("function"));
  CHECK_THROWS_WITH(vl::to_buffer(vl::rand({2, 2}), memory.data(), {.strides = {0, 1}}), ContainsSubstring("strides"));
}

TEST_CASE("a DLPack export is read-only, and keeps its values until it is deleted") {
  Tensor x = vl::arange(6.0).reshape({2, 3}).transpose(0, 1);
  DLManagedTensorVersioned* exported = vl::to_dlpack(x);
  x += 1;
  vl::synchronize();
  const DLTensor& array = exported->dl_tensor;
  CHECK(exported->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  CHECK((array.device.device_type == kDLCPU && array.dtype.code == kDLFloat && array.dtype.bits == 32));
  Floats values;
  for (const std::int64_t offset : offsets_of({array.shape, array.shape + 2}, {array.strides, array.strides + 2})) {
    values.push_back(static_cast<const float*>(array.data)[offset]);
  }
  CHECK(values == Floats{0, 3, 1, 4, 2, 5});
  const std::size_t used = vl::memory_stats({}).used_bytes;
  exported->deleter(exported);
  CHECK(vl::memory_stats({}).used_bytes == used - 6 * sizeof(float));
}

TEST_CASE("every dtype and kind of view goes through DLPack and back") {
  for (const char* name : {"f32", "bf16", "f16", "f64", "i64", "i32", "u8", "bool"}) {
    const Tensor x = vl::arange(6).reshape({2, 3}).to(vl::parse_dtype(name));
    for (const Tensor& view : {x, x[1][2], x.slice(1, 1), x.slice(0, 0, 0), vl::flip(x, {1}), x.expand({2, 2, 3})}) {
      const Tensor back = vl::from_dlpack(vl::to_dlpack(view));
      CAPTURE(name, view.shape());
      CHECK((back.shape() == view.shape() && back.dtype() == view.dtype()));
      CHECK(back.to_vector<float>() == view.to_vector<float>());
    }
  }
}

TEST_CASE("another library's array has its deleter called once, even if it is refused") {
  Floats memory{9, 1, 2, 3, 4};
  std::array<std::int64_t, 2> shape{2, 2};
  int deletions = 0;
  DLManagedTensor array{{memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
                        &deletions,
                        [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  {
    const Tensor x = vl::from_dlpack(&array);
    CHECK(x[1].to_vector<float>() == Floats{3, 4});
    CHECK(deletions == 0);
  }
  CHECK(deletions == 1);
  array.dl_tensor.device.device_type = kDLVulkan;
  CHECK_THROWS_WITH(vl::from_dlpack(&array), ContainsSubstring("no device"));
  array.dl_tensor.dtype.code = kDLComplex;
  CHECK_THROWS_WITH(vl::from_dlpack(&array), ContainsSubstring("no dtype"));
  array.dl_tensor.ndim = 9;
  CHECK_THROWS_WITH(vl::from_dlpack(&array), ContainsSubstring("rank 9"));
  CHECK(deletions == 4);
}
