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

// Spare lanes hold anything, and Intel's processors take a hundred cycles over a product of subnormal numbers.
struct NoSubnormals {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  NoSubnormals() { _mm_setcsr(saved | 0x8040); }
  NoSubnormals(const NoSubnormals&) = delete;
  NoSubnormals& operator=(const NoSubnormals&) = delete;
  ~NoSubnormals() { _mm_setcsr(saved); }

  unsigned saved = _mm_getcsr();
#endif
};

// ---- Matrices ----

template <int rows, int vectors>
HWY_INLINE void multiply_tile(const Multiplication& job, const float* a, float* c) {
  Vector sums[rows][vectors];
  VOLUTE_UNROLL for (int i = 0; i < rows; ++i) {
    VOLUTE_UNROLL for (int j = 0; j < vectors; ++j) {
      sums[i][j] = job.bias != nullptr ? read(job.bias + j * lanes) : all(0);
      if (lanes == 16 || j == 0) hwy::Prefetch(c + i * job.c_row + j * lanes);
    }
  }
  const float* b = job.b;
  const int64_t a_row = job.a_row;
  _Pragma("GCC unroll 2") for (int64_t k = job.depth; k > 0; --k, a += job.a_column, b += job.b_row) {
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
    multiply_tile<rows, vectors>(job, job.a + row * job.a_row, job.c + row * job.c_row);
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

// ---- A channel in each lane ----

class Shuffle {
 public:
  explicit Shuffle(const std::int32_t* from) {
    const auto lane = from != nullptr ? hn::LoadU(integers, from) : hn::Iota(integers, 0);
    unused_ = hn::RebindMask(tag, hn::IsNegative(lane));
    indices_ = hn::IndicesFromVec(tag, hn::ZeroIfNegative(lane));
  }

  HWY_INLINE Vector operator()(Vector value) const {
    return hn::IfThenZeroElse(unused_, hn::TableLookupLanes(value, indices_));
  }

 private:
  static constexpr hn::RebindToSigned<Tag> integers{};
  hn::Mask<Tag> unused_;
  decltype(hn::IndicesFromVec(tag, hn::Zero(integers))) indices_;
};

void filter(const LaneFilter& given) {
  [[maybe_unused]] const NoSubnormals scope;
  const LaneFilter job = given;
  const Shuffle shuffle(job.shuffle);
  const Vector bias = job.bias != nullptr ? read(job.bias) : all(0);
  float* y = job.y;
  for (int64_t p = 0; p < job.pixel_count; p += pixel_group) {
    const float* x[pixel_group];
    Vector sums[pixel_group];
    VOLUTE_UNROLL for (int i = 0; i < pixel_group; ++i) {
      x[i] = job.x + job.pixels[p + i];
      sums[i] = job.shuffle == nullptr && !job.adds ? bias : all(0);
    }
    for (int64_t t = 0; t < job.tap_count; ++t) {
      const Vector weight = read(job.weights + t * lanes);
      const int64_t tap = job.taps[t];
      VOLUTE_UNROLL for (int i = 0; i < pixel_group; ++i) sums[i] = hn::MulAdd(weight, read(x[i] + tap), sums[i]);
    }
    if (job.shuffle == nullptr && !job.adds) {
      VOLUTE_UNROLL for (int i = 0; i < pixel_group; ++i, y += job.y_stride) write(sums[i], y);
    } else {
      VOLUTE_UNROLL for (int i = 0; i < pixel_group; ++i, y += job.y_stride) {
        write(hn::Add(shuffle(sums[i]), job.adds ? read(y) : bias), y);
      }
    }
  }
}

template <int count>
void correlate_taps(const LaneFilter& job, int64_t first, int64_t wanted) {
  if constexpr (count > 1) {
    if (wanted < count) return correlate_taps<count - 1>(job, first, wanted);
  }
  const Shuffle shuffle(job.shuffle);
  const float* x[count];
  Vector sums[count];
  VOLUTE_UNROLL for (int t = 0; t < count; ++t) {
    x[t] = job.x + job.taps[first + t];
    sums[t] = all(0);
  }
  const float* y = job.y;
  for (int64_t p = 0; p < job.pixel_count; ++p, y += job.y_stride) {
    const Vector gradient = shuffle(read(y));
    const int64_t pixel = job.pixels[p];
    VOLUTE_UNROLL for (int t = 0; t < count; ++t) sums[t] = hn::MulAdd(gradient, read(x[t] + pixel), sums[t]);
  }
  float* totals = job.weights + first * lanes;
  VOLUTE_UNROLL for (int t = 0; t < count; ++t) write(hn::Add(sums[t], read(totals + t * lanes)), totals + t * lanes);
}

void correlate(const LaneFilter& job) {
  [[maybe_unused]] const NoSubnormals scope;
  constexpr int most = 10;  // Each tap takes a general register.
  const int64_t rounds = (job.tap_count + most - 1) / most;
  for (int64_t round = 0; round < rounds; ++round) {
    const int64_t first = job.tap_count * round / rounds;
    correlate_taps<most>(job, first, job.tap_count * (round + 1) / rounds - first);
  }
}

}  // namespace

const Products* select_products() {
  using winograd::transform;
  static constexpr Products table{
      lanes,
      lanes * panel_vectors,
      multiply,
      filter,
      correlate,
      {transform<winograd::from_input>, transform<winograd::from_filter>, transform<winograd::from_output>,
       transform<winograd::to_output>, transform<winograd::to_filter>}};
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
