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
template <class D>
using Integers = hn::RebindToSigned<D>;

// Each of these makes a vector of one pixel's channels, from `count` or more that are left.
template <class D, class T>
struct Blend {
  hn::Vec<D> sum;

  HWY_INLINE Blend() : sum(hn::Set(D(), 0)) {}

  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    sum = hn::MulAdd(read<D>(static_cast<const T*>(job.from) + cell.offset, count), hn::Set(D(), cell.share), sum);
  }
  HWY_INLINE void store(const Windows& job, int64_t offset, int64_t count) const {
    write<D>(sum, static_cast<T*>(job.to) + offset, count);
  }
};

template <class D, class T, class Place>
struct Greatest {
  hn::Vec<D> best;
  hn::Vec<Integers<D>> place;
  bool empty = true;

  HWY_INLINE Greatest() : best(hn::Set(D(), -INFINITY)), place(hn::Zero(Integers<D>())) {}

  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    const hn::Vec<D> value = read<D>(static_cast<const T*>(job.from) + cell.offset, count);
    const auto stays = std::exchange(empty, false) ? hn::MaskFalse(D()) : hn::Or(hn::Le(value, best), hn::IsNaN(best));
    best = hn::IfThenElse(stays, best, value);
    place = hn::IfThenElse(hn::RebindMask(Integers<D>(), stays), place, hn::Set(Integers<D>(), cell.place));
  }
  HWY_INLINE void store(const Windows& job, int64_t offset, int64_t count) const {
    write<D>(best, static_cast<T*>(job.to) + offset, count);
    if (job.taps == nullptr) return;
    const hn::Rebind<Place, D> places;
    if constexpr (sizeof(Place) == 1) {
      hn::StoreN(hn::DemoteTo(places, place), places, static_cast<Place*>(job.taps) + offset, count);
    } else {
      hn::StoreN(place, places, static_cast<Place*>(job.taps) + offset, count);
    }
  }
};

template <class D, class T, class Place>
struct Winners : Blend<D, T> {
  HWY_INLINE Winners() : Blend<D, T>() {}
  HWY_INLINE void add(const Windows& job, const Cell& cell, int64_t count) {
    const auto stored = hn::LoadN(hn::Rebind<Place, D>(), static_cast<const Place*>(job.taps) + cell.offset, count);
    hn::Vec<Integers<D>> place;
    if constexpr (sizeof(Place) == 1) {
      place = hn::PromoteTo(Integers<D>(), stored);
    } else {
      place = stored;
    }
    const auto won = hn::RebindMask(D(), hn::Eq(place, hn::Set(Integers<D>(), cell.place)));
    const hn::Vec<D> value = read<D>(static_cast<const T*>(job.from) + cell.offset, count);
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

template <class Total, int64_t width>
void make_pixels(const Windows& given) {
  constexpr int ways = 4;
  Windows job = given;
  for (std::size_t i = 1; i < job.bounds.size(); ++i, job.offset += job.channels) {
    const std::span<const Cell> columns(job.columns + job.bounds[i - 1], job.columns + job.bounds[i]);
    if constexpr (width < lanes) {
      make_vectors<Total, 1>(job, columns, 0, width == 1 ? 1 : job.channels);
    } else {
      int64_t c = 0;
      for (; c + ways * lanes <= job.channels; c += ways * lanes) make_vectors<Total, ways>(job, columns, c, lanes);
      for (; c < job.channels; c += lanes) make_vectors<Total, 1>(job, columns, c, job.channels - c);
    }
  }
}

template <class T, int64_t width>
Pool pick(const vl_op& op, vl_dtype taps) {
  using D = hn::CappedTag<float, width>;
  if (op.kind == VL_RESAMPLE || op.pool.mode != VL_POOL_MAX) return make_pixels<Blend<D, T>, width>;
  if (op.kind == VL_POOL)
    return taps == VL_U8 ? make_pixels<Greatest<D, T, std::uint8_t>, width>
                         : make_pixels<Greatest<D, T, std::int32_t>, width>;
  return taps == VL_U8 ? make_pixels<Winners<D, T, std::uint8_t>, width>
                       : make_pixels<Winners<D, T, std::int32_t>, width>;
}

}  // namespace

Pool select_pool(const vl_op& op, vl_dtype taps) {
  const vl_tensor& y = op.outputs[0];
  if (y.dtype != VL_F32)
    return y.dtype == VL_BF16 ? pick<hwy::bfloat16_t, lanes>(op, taps) : pick<hwy::float16_t, lanes>(op, taps);
  // Pictures and sound have few channels, for which masking a whole vector is slow.
  const int64_t channels = y.shape[y.rank - 1];
  if (channels == 1) return pick<float, 1>(op, taps);
  if (channels <= 4) return pick<float, 4>(op, taps);
  return pick<float, lanes>(op, taps);
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_pool);
Pool pool_for(const vl_op& op, vl_dtype taps) { return HWY_DYNAMIC_DISPATCH(select_pool)(op, taps); }

}  // namespace volute::cpu
#endif
