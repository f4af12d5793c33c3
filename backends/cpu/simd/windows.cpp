#include "simd/windows.hpp"

#include <cmath>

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

template <class T>
void average(const Window& given) {
  const Window job = given;
  for (int64_t c = 0; c < job.channels; c += lanes) {
    Vector sum = all(0);
    for (const Cell* cell = job.cells; cell < job.cells + job.cell_count; ++cell) {
      sum =
          hn::MulAdd(read(static_cast<const T*>(job.from) + cell->offset + c, job.channels - c), all(cell->share), sum);
    }
    write(sum, static_cast<T*>(job.to) + job.offset + c, job.channels - c);
  }
}

template <class T, class Place>
void greatest(const Window& given) {
  const Window job = given;
  const hn::Rebind<Place, Tag> places;
  for (int64_t c = 0; c < job.channels; c += lanes) {
    Vector best = all(-INFINITY);
    auto place = hn::Set(integers, job.cell_count > 0 ? job.cells[0].place : 0);
    for (const Cell* cell = job.cells; cell < job.cells + job.cell_count; ++cell) {
      const Vector value = read(static_cast<const T*>(job.from) + cell->offset + c, job.channels - c);
      const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
      best = hn::IfThenElse(stays, best, value);
      place = hn::IfThenElse(hn::RebindMask(integers, stays), place, hn::Set(integers, cell->place));
    }
    write(best, static_cast<T*>(job.to) + job.offset + c, job.channels - c);
    if (job.taps == nullptr) continue;
    Place* taps = static_cast<Place*>(job.taps) + job.offset + c;
    if constexpr (sizeof(Place) == 1) {
      hn::StoreN(hn::DemoteTo(places, place), places, taps, job.channels - c);
    } else {
      hn::StoreN(place, places, taps, job.channels - c);
    }
  }
}

template <class T, class Place>
void winners(const Window& given) {
  const Window job = given;
  const hn::Rebind<Place, Tag> places;
  for (int64_t c = 0; c < job.channels; c += lanes) {
    Vector sum = all(0);
    for (const Cell* cell = job.cells; cell < job.cells + job.cell_count; ++cell) {
      const auto stored = hn::LoadN(places, static_cast<const Place*>(job.taps) + cell->offset + c, job.channels - c);
      hn::Vec<decltype(integers)> place;
      if constexpr (sizeof(Place) == 1) {
        place = hn::PromoteTo(integers, stored);
      } else {
        place = stored;
      }
      const Vector value = read(static_cast<const T*>(job.from) + cell->offset + c, job.channels - c);
      sum = hn::Add(sum, hn::IfThenElseZero(hn::RebindMask(tag, hn::Eq(place, hn::Set(integers, cell->place))), value));
    }
    write(sum, static_cast<T*>(job.to) + job.offset + c, job.channels - c);
  }
}

template <class T>
Pool pick(vl_op_kind kind, vl_pool_mode mode, vl_dtype taps) {
  if (mode != VL_POOL_MAX) return average<T>;
  if (kind == VL_POOL) return taps == VL_U8 ? greatest<T, std::uint8_t> : greatest<T, std::int32_t>;
  return taps == VL_U8 ? winners<T, std::uint8_t> : winners<T, std::int32_t>;
}

}  // namespace

Pool select_pool(vl_op_kind kind, vl_pool_mode mode, vl_dtype dtype, vl_dtype taps) {
  if (dtype == VL_F32) return pick<float>(kind, mode, taps);
  return dtype == VL_BF16 ? pick<hwy::bfloat16_t>(kind, mode, taps) : pick<hwy::float16_t>(kind, mode, taps);
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_pool);
Pool pool_for(vl_op_kind kind, vl_pool_mode mode, vl_dtype dtype, vl_dtype taps) {
  return HWY_DYNAMIC_DISPATCH(select_pool)(kind, mode, dtype, taps);
}

}  // namespace volute::cpu
#endif
