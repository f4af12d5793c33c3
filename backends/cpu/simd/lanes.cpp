#include "simd/lanes.hpp"

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/lanes.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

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

// Calls visit(input, output, tap) for each pair of a strip and a run. A run of one tap takes any step.
template <int strip, int run, int step, class Visit>
HWY_INLINE void slide(const float* x, int64_t stride, const Visit& visit) {
  VOLUTE_UNROLL for (int i = 0; i < (strip - 1) * step + run; ++i, x += stride) {
    Vector input = read(x);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if constexpr (run > 1) asm("" : "+v"(input.raw));  // Or GCC loads it again for each use.
#endif
    VOLUTE_UNROLL for (int tap = 0; tap < run; ++tap) {
      if (i >= tap && (i - tap) % step == 0 && (i - tap) / step < strip) visit(input, (i - tap) / step, tap);
    }
  }
}

template <int strip, int run, int step>
void filter(const LaneFilter& given) {
  [[maybe_unused]] const NoSubnormals scope;
  const LaneFilter job = given;
  const Shuffle shuffle(job.shuffle);
  const Vector bias = job.bias != nullptr ? read(job.bias) : all(0);
  const bool plain = job.shuffle == nullptr && !job.adds;
  const int64_t stride = run == 1 ? job.x_stride * job.step : job.x_stride;
  for (int64_t s = 0; s < job.strip_count; ++s) {
    job.prefetcher->step();
    Vector sums[strip];
    VOLUTE_UNROLL for (Vector& sum : sums) sum = plain ? bias : all(0);
    for (int64_t r = 0; r < std::ssize(job.runs); ++r) {
      Vector weights[run];
      VOLUTE_UNROLL for (int tap = 0; tap < run; ++tap) weights[tap] = read(job.weights + (r * run + tap) * lanes);
      slide<strip, run, step>(job.x + job.strips[s].x + job.runs[r], stride,
                              [&](Vector input, int output, int tap)
                                  HWY_ATTR { sums[output] = hn::MulAdd(weights[tap], input, sums[output]); });
    }
    float* y = job.y + job.strips[s].y;
    if (plain) {
      VOLUTE_UNROLL for (int i = 0; i < strip; ++i, y += job.y_stride) write(sums[i], y);
    } else {
      VOLUTE_UNROLL for (int i = 0; i < strip; ++i, y += job.y_stride) {
        write(hn::Add(shuffle(sums[i]), job.adds ? read(y) : bias), y);
      }
    }
  }
}

template <int strip, int run, int step>
void correlate(const LaneFilter& given) {
  [[maybe_unused]] const NoSubnormals scope;
  constexpr int together = run == 1 ? 5 : run <= 3 ? 3 : run <= 5 ? 2 : 1;  // Enough sums to hide their latency.
  const LaneFilter job = given;
  const Shuffle shuffle(job.shuffle);
  const int64_t stride = run == 1 ? job.x_stride * job.step : job.x_stride;
  for (int64_t first = 0; first < std::ssize(job.runs); first += together) {
    const int64_t count = std::ssize(job.runs) - first;
    Vector sums[together][run];
    VOLUTE_UNROLL for (int i = 0; i < together * run; ++i) sums[i / run][i % run] = all(0);

    for (int64_t s = 0; s < job.strip_count; ++s) {
      if (first == 0) job.prefetcher->step();
      const float* y = job.y + job.strips[s].y;
      Vector gradients[strip];
      VOLUTE_UNROLL for (int i = 0; i < strip; ++i, y += job.y_stride) gradients[i] = read(y);
      if (job.shuffle != nullptr) {
        VOLUTE_UNROLL for (Vector& gradient : gradients) gradient = shuffle(gradient);
      }
      VOLUTE_UNROLL for (int r = 0; r < together; ++r) {
        if (r >= count) break;
        slide<strip, run, step>(job.x + job.strips[s].x + job.runs[first + r], stride,
                                [&](Vector input, int output, int tap)
                                    HWY_ATTR { sums[r][tap] = hn::MulAdd(gradients[output], input, sums[r][tap]); });
      }
    }
    VOLUTE_UNROLL for (int i = 0; i < together * run; ++i) {
      float* total = job.weights + (first * run + i) * lanes;
      if (i / run < count) write(hn::Add(sums[i / run][i % run], read(total)), total);
    }
  }
}

template <int run, int step>
LaneKernel pick(bool gradient, int64_t strip) {
  if (gradient) return strip == 7 ? correlate<7, run, step> : correlate<8, run, step>;
  return strip == 7 ? filter<7, run, step> : filter<8, run, step>;
}

template <int run>
LaneKernel pick(bool gradient, int64_t strip, int64_t step) {
  return step == 1 ? pick<run, 1>(gradient, strip) : pick<run, 2>(gradient, strip);
}

}  // namespace

LaneKernel select_lane_kernel(bool gradient, int64_t strip, int64_t run, int64_t step) {
  switch (run) {
    case 1:
      return pick<1, 1>(gradient, strip);
    case 2:
      return pick<2>(gradient, strip, step);
    case 3:
      return pick<3>(gradient, strip, step);
    case 4:
      return pick<4>(gradient, strip, step);
    case 5:
      return pick<5>(gradient, strip, step);
    default:
      return pick<7>(gradient, strip, step);
  }
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_lane_kernel);
LaneKernel lane_kernel_for(bool gradient, int64_t strip, int64_t run, int64_t step) {
  return HWY_DYNAMIC_DISPATCH(select_lane_kernel)(gradient, strip, run, step);
}

}  // namespace volute::cpu
#endif
