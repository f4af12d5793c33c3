#include "simd/windows.hpp"

#include <cmath>
#include <utility>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;
constexpr hn::RebindToSigned<Tag> integers;

// Each of these makes a vector of one pixel's channels, from `count` or more that are left.
template <class T>
struct Blend {
  Vector sum;

  HWY_INLINE Blend() : sum(all(0)) {}

  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    sum = hn::MulAdd(read(static_cast<const T*>(job.from) + cell.offset, count), all(cell.share), sum);
  }
  HWY_INLINE void store(const Windows& job, int64_t offset, int64_t count) const {
    write(sum, static_cast<T*>(job.to) + offset, count);
  }
};

template <class T, class Place>
struct Greatest {
  Vector best;
  hn::Vec<decltype(integers)> place;
  bool empty = true;

  HWY_INLINE Greatest() : best(all(-INFINITY)), place(hn::Zero(integers)) {}

  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    const Vector value = read(static_cast<const T*>(job.from) + cell.offset, count);
    const auto stays = std::exchange(empty, false) ? hn::MaskFalse(tag) : hn::Or(hn::Le(value, best), hn::IsNaN(best));
    best = hn::IfThenElse(stays, best, value);
    place = hn::IfThenElse(hn::RebindMask(integers, stays), place, hn::Set(integers, cell.place));
  }
  HWY_INLINE void store(const Windows& job, int64_t offset, int64_t count) const {
    write(best, static_cast<T*>(job.to) + offset, count);
    if (job.taps == nullptr) return;
    const hn::Rebind<Place, Tag> places;
    if constexpr (sizeof(Place) == 1) {
      hn::StoreN(hn::DemoteTo(places, place), places, static_cast<Place*>(job.taps) + offset, count);
    } else {
      hn::StoreN(place, places, static_cast<Place*>(job.taps) + offset, count);
    }
  }
};

template <class T, class Place>
struct Winners : Blend<T> {
  HWY_INLINE Winners() : Blend<T>() {}
  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    const auto stored = hn::LoadN(hn::Rebind<Place, Tag>(), static_cast<const Place*>(job.taps) + cell.offset, count);
    hn::Vec<decltype(integers)> place;
    if constexpr (sizeof(Place) == 1) {
      place = hn::PromoteTo(integers, stored);
    } else {
      place = stored;
    }
    const auto won = hn::RebindMask(tag, hn::Eq(place, hn::Set(integers, cell.place)));
    const Vector value = read(static_cast<const T*>(job.from) + cell.offset, count);
    this->sum = hn::Add(this->sum, hn::IfThenElseZero(won, value));
  }
};

template <class Total, int ways>
HWY_INLINE void make_vectors(const Windows& job, std::span<const Cell> columns, int64_t channel, int64_t count) {
  Total totals[ways];
  for (const Cell& row : job.rows) {
    for (const Cell& column : columns) {
      VOLUTE_UNROLL for (int way = 0; way < ways; ++way) {
        totals[way].add(job, row.then(column).then({channel + way * lanes, 0, 1}), count);
      }
    }
  }
  VOLUTE_UNROLL for (int way = 0; way < ways; ++way) totals[way].store(job, job.offset + channel + way * lanes, count);
}

template <class Total>
void make_pixels(const Windows& given) {
  constexpr int ways = 4;
  Windows job = given;
  for (std::size_t i = 1; i < job.bounds.size(); ++i, job.offset += job.channels) {
    const std::span<const Cell> columns(job.columns + job.bounds[i - 1], job.columns + job.bounds[i]);
    int64_t c = 0;
    for (; c + ways * lanes <= job.channels; c += ways * lanes) make_vectors<Total, ways>(job, columns, c, lanes);
    for (; c < job.channels; c += lanes) make_vectors<Total, 1>(job, columns, c, job.channels - c);
  }
}

template <class T>
Pool pick(const vl_op& op, vl_dtype taps) {
  if (op.kind == VL_RESAMPLE || op.pool.mode != VL_POOL_MAX) return make_pixels<Blend<T>>;
  if (op.kind == VL_POOL)
    return taps == VL_U8 ? make_pixels<Greatest<T, std::uint8_t>> : make_pixels<Greatest<T, std::int32_t>>;
  return taps == VL_U8 ? make_pixels<Winners<T, std::uint8_t>> : make_pixels<Winners<T, std::int32_t>>;
}

}  // namespace

Pool select_pool(const vl_op& op, vl_dtype taps) {
  if (op.outputs[0].dtype == VL_F32) return pick<float>(op, taps);
  return op.outputs[0].dtype == VL_BF16 ? pick<hwy::bfloat16_t>(op, taps) : pick<hwy::float16_t>(op, taps);
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_pool);
Pool pool_for(const vl_op& op, vl_dtype taps) { return HWY_DYNAMIC_DISPATCH(select_pool)(op, taps); }

}  // namespace volute::cpu
#endif
