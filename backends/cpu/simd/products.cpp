#include "simd/products.hpp"

#include <algorithm>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/products.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"
#include "simd/winograd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;

constexpr int64_t line = 16;  // In floats.

template <int rows, int vectors>
HWY_INLINE void multiply_tile(const Multiplication& job, const float* a, float* c, int64_t fetched) {
  Vector sums[rows][vectors];
  VOLUTE_UNROLL for (int i = 0; i < rows; ++i) {
    VOLUTE_UNROLL for (int j = 0; j < vectors; ++j) {
      sums[i][j] = job.bias != nullptr ? read(job.bias + j * lanes) : all(0);
      if (lanes == 16 || j == 0) hwy::Prefetch(c + i * job.c_row + j * lanes);
    }
  }
  const float* b = job.b;
  const int64_t a_row = job.a_row;
  const bool fetches = fetched < std::ssize(job.coming);
  const float* ahead = fetches ? job.coming.data() + fetched : b;
  const int64_t ahead_step = fetches ? line : 0;
  _Pragma("GCC unroll 2") for (int64_t k = job.depth; k > 0;
                               --k, a += job.a_column, b += job.b_row, ahead += ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    Vector right[vectors];
    VOLUTE_UNROLL for (int j = 0; j < vectors; ++j) right[j] = read(b + j * lanes);
    VOLUTE_UNROLL for (int i = 0; i < rows; ++i) {
      const Vector left = all(a[i * a_row]);
      VOLUTE_UNROLL for (int j = 0; j < vectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
    }
  }
  const int64_t tail = job.columns - (vectors - 1) * lanes;
  VOLUTE_UNROLL for (int i = 0; i < rows; ++i, c += job.c_row) {
    VOLUTE_UNROLL for (int j = 0; j < vectors; ++j) {
      const int64_t count = j + 1 < vectors ? lanes : tail;
      write(job.adds ? hn::Add(sums[i][j], read(c + j * lanes, count)) : sums[i][j], c + j * lanes, count);
    }
  }
}

template <int rows, int vectors>
HWY_NOINLINE void multiply_rows(const Multiplication& given, int64_t row) {
  const Multiplication job = given;
  for (; row + rows <= job.rows; row += rows) {
    if (job.prefetcher != nullptr) job.prefetcher->step();
    multiply_tile<rows, vectors>(job, job.a + row * job.a_row, job.c + row * job.c_row,
                                 row / row_group * job.depth * line);
  }
  if constexpr (rows > 1) {
    if (row < job.rows) multiply_rows<(rows > row_group ? row_group : rows - 1), vectors>(job, row);
  }
}

template <int vectors>
HWY_INLINE void multiply_columns(const Multiplication& job) {
  if constexpr (vectors > 1) {
    if (job.columns <= (vectors - 1) * lanes) return multiply_columns<vectors - 1>(job);
  }
  // One vector needs more rows to hide the latency of its sums.
  multiply_rows<(vectors == 1 ? 8 : row_group), vectors>(job, 0);
}

void multiply(const Multiplication& job) {
  [[maybe_unused]] const NoSubnormals scope;
  multiply_columns<panel_vectors>(job);
}

}  // namespace

const Products* select_products() {
  static constexpr Products table{lanes, lanes * panel_vectors, multiply, winograd::transforms<3>,
                                  winograd::transforms<5>};
  return &table;
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_products);
const Products& products() { return *HWY_DYNAMIC_DISPATCH(select_products)(); }

}  // namespace volute::cpu
#endif
