#include "simd/totals.hpp"

#include <algorithm>
#include <cmath>

#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/totals.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {
namespace {

// ---- Floats: a tile is combined in f32, and tiles in f64 ----

template <vl_opcode opcode, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (opcode == VL_MAX) return maximum(a, b);
  if constexpr (opcode == VL_MIN) return minimum(a, b);
  return hn::Add(a, b);
}

template <vl_opcode opcode>
constexpr float identity = opcode == VL_MAX   ? -INFINITY
                           : opcode == VL_MIN ? INFINITY
                                              : 0;

constexpr hn::ScalableTag<double> doubles;

// Merges up to `count` lanes into as many doubles.
template <vl_opcode opcode>
HWY_INLINE void merge(Vector values, double* totals, int64_t count, bool first) {
  VOLUTE_UNROLL for (const int64_t start : {int64_t{0}, lanes / 2}) {
    auto wide = start == 0 ? hn::PromoteLowerTo(doubles, values) : hn::PromoteUpperTo(doubles, values);
    if (count >= lanes) {
      hn::StoreU(first ? wide : combine<opcode>(hn::LoadU(doubles, totals + start), wide), doubles, totals + start);
    } else if (count > start) {
      if (!first) wide = combine<opcode>(hn::LoadN(doubles, totals + start, count - start), wide);
      hn::StoreN(wide, doubles, totals + start, count - start);
    }
  }
}

HWY_INLINE double as_shift(double value) { return std::isfinite(value) ? value : 0; }

template <vl_opcode opcode>
HWY_INLINE void column_vector(Totals totals, const float* values, Extent extent, int64_t count, bool first) {
  Vector shift = all(0);
  if constexpr (opcode == VL_VARIANCE) {
    const hn::Half<Tag> half;
    const auto low = hn::LoadN(doubles, totals.shift, std::min(count, lanes / 2));
    const auto high = hn::LoadN(doubles, totals.shift + lanes / 2, std::max<int64_t>(count - lanes / 2, 0));
    shift = hn::Combine(tag, hn::DemoteTo(half, high), hn::DemoteTo(half, low));
  }
  Vector total = all(identity<opcode>);
  Vector squares = all(0);
  for (int64_t r = 0; r < extent.rows; ++r) {
    Vector value = read(values + r * extent.columns, count);
    if constexpr (opcode == VL_VARIANCE) {
      value = hn::Sub(value, shift);
      squares = hn::MulAdd(value, value, squares);
    }
    total = combine<opcode>(total, value);
  }
  merge<opcode>(total, &totals.value->f, count, first);
  if constexpr (opcode == VL_VARIANCE) merge<VL_SUM>(squares, totals.second, count, first);
}

template <vl_opcode opcode>
void floats_down_columns(Totals totals, const void* tile, Extent extent, int64_t seen) {
  const auto* values = static_cast<const float*>(tile);
  if (opcode == VL_VARIANCE && seen == 0) {
    for (int64_t c = 0; c < extent.columns; ++c) totals.shift[c] = as_shift(values[c]);
  }
  int64_t c = 0;
  for (; c + lanes <= extent.columns; c += lanes)
    column_vector<opcode>(totals + c, values + c, extent, lanes, seen == 0);
  if (c < extent.columns) column_vector<opcode>(totals + c, values + c, extent, extent.columns - c, seen == 0);
}

template <vl_opcode opcode>
void floats_along_rows(Totals totals, const void* tile, Extent extent, int64_t seen) {
  constexpr int ways = 4;
  const auto* row = static_cast<const float*>(tile);
  for (int64_t r = 0; r < extent.rows; ++r, row += extent.columns) {
    if (opcode == VL_VARIANCE && seen == 0) totals.shift[r] = as_shift(row[0]);
    const Vector shift = all(opcode == VL_VARIANCE ? static_cast<float>(totals.shift[r]) : identity<opcode>);
    Vector sums[ways];
    Vector squares[ways];
    VOLUTE_UNROLL for (int way = 0; way < ways; ++way) {
      sums[way] = all(identity<opcode>);
      squares[way] = all(0);
    }
    auto numbers = hn::FirstN(tag, lanes);  // NaNs are looked for apart, which keeps the extremes' chains short.
    const auto add = [&](int way, Vector value) HWY_ATTR {
      if constexpr (opcode == VL_VARIANCE) {
        value = hn::Sub(value, shift);
        squares[way] = hn::MulAdd(value, value, squares[way]);
      }
      if constexpr (opcode == VL_MAX || opcode == VL_MIN) {
        numbers = hn::And(numbers, hn::Eq(value, value));
        sums[way] = opcode == VL_MAX ? hn::Max(sums[way], value) : hn::Min(sums[way], value);
      } else {
        sums[way] = hn::Add(sums[way], value);
      }
    };
    int64_t c = 0;
    for (; c + ways * lanes <= extent.columns; c += ways * lanes) {
      VOLUTE_UNROLL for (int way = 0; way < ways; ++way) add(way, read(row + c + way * lanes));
    }
    for (; c < extent.columns; c += lanes) add(0, hn::LoadNOr(shift, tag, row + c, extent.columns - c));

    const Vector all_ways = combine<opcode>(combine<opcode>(sums[0], sums[1]), combine<opcode>(sums[2], sums[3]));
    double& total = totals.value[r].f;
    if constexpr (opcode == VL_MAX || opcode == VL_MIN) {
      const float extreme = opcode == VL_MAX ? hn::ReduceMax(tag, all_ways) : hn::ReduceMin(tag, all_ways);
      const double value = hn::AllTrue(tag, numbers) ? extreme : NAN;
      if (seen == 0 || std::isnan(value) || (opcode == VL_MAX ? value > total : value < total)) total = value;
    } else {
      total = (seen == 0 ? 0 : total) + hn::ReduceSum(tag, all_ways);
    }
    if constexpr (opcode == VL_VARIANCE) {
      const Vector all_squares = hn::Add(hn::Add(squares[0], squares[1]), hn::Add(squares[2], squares[3]));
      totals.second[r] = (seen == 0 ? 0 : totals.second[r]) + hn::ReduceSum(tag, all_squares);
    }
  }
}

// ---- Everything else, an element at a time ----

template <vl_opcode opcode, class T>
HWY_INLINE void add_element(T& total, double& second, double& shift, T value, int64_t place, bool first) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (opcode == VL_VARIANCE) {
    if (first) total = second = 0, shift = as_shift(value);
    total += value - shift;
    second += (value - shift) * (value - shift);
  } else if constexpr (opcode == VL_SUM) {
    total = first ? value : static_cast<T>(static_cast<Wrapping>(total) + static_cast<Wrapping>(value));
  } else if constexpr (opcode == VL_PROD) {
    total = first ? value : static_cast<T>(static_cast<Wrapping>(total) * static_cast<Wrapping>(value));
  } else if (first || (!(opcode == VL_MIN ? value >= total : value <= total) && !std::isnan(total))) {
    total = value;
    second = static_cast<double>(place);
  }
}

// The first NaN, or else the first extreme, in a row of at least a vector.
template <vl_opcode opcode, class T>
HWY_INLINE int64_t place_of_extreme(const T* row, int64_t length) {
  const hn::ScalableTag<T> own;
  constexpr auto width = static_cast<int64_t>(hn::MaxLanes(own));
  const auto at = [&](int64_t c) HWY_ATTR { return hn::LoadU(own, row + std::min(c, length - width)); };
  auto extremes = at(0);
  auto numbers = hn::Eq(extremes, extremes);
  for (int64_t c = width; c < length; c += width) {
    extremes = opcode == VL_MIN ? hn::Min(extremes, at(c)) : hn::Max(extremes, at(c));
    numbers = hn::And(numbers, hn::Eq(at(c), at(c)));
  }
  if (!hn::AllTrue(own, numbers)) return std::find_if(row, row + length, [](T x) { return std::isnan(x); }) - row;
  extremes = opcode == VL_MIN ? hn::MinOfLanes(own, extremes) : hn::MaxOfLanes(own, extremes);
  for (int64_t c = 0;; c += width) {
    const int64_t lane = hn::FindFirstTrue(own, hn::Eq(at(c), extremes));
    if (lane >= 0) return std::min(c, length - width) + lane;
  }
}

template <vl_opcode opcode, class T, Direction direction>
void elements(Totals totals, const void* tile, Extent extent, int64_t seen) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  constexpr bool along = direction == Direction::along_rows;
  const auto* values = static_cast<const T*>(tile);
  for (int64_t i = 0; i < (along ? extent.rows : extent.columns); ++i) {
    auto total = hwy::BitCastScalar<Wide>(totals.value[i].i);
    double second = totals.second[i];
    double shift = totals.shift[i];
    const int64_t length = along ? extent.columns : extent.rows;
    const bool skips = along && opcode != VL_SUM && opcode != VL_PROD && opcode != VL_VARIANCE && length >= 4 * lanes;
    const int64_t first = skips ? place_of_extreme<opcode>(values + i * length, length) : 0;
    for (int64_t j = first; j < (skips ? first + 1 : length); ++j) {
      const T value = values[along ? i * extent.columns + j : j * extent.columns + i];
      add_element<opcode, Wide>(total, second, shift, value, seen + j, seen == 0 && j == first);
    }
    totals.value[i].i = hwy::BitCastScalar<int64_t>(total);
    totals.second[i] = second;
    totals.shift[i] = shift;
  }
}

// The first NaN, or else the first greatest.
void argmax_down_columns(Totals totals, const void* tile, Extent extent, int64_t seen) {
  const auto* values = static_cast<const float*>(tile);
  for (int64_t c = 0; c < extent.columns; c += lanes) {
    const int64_t count = std::min(extent.columns - c, lanes);
    Vector best = read(values + c, count);
    Vector place = all(0);
    for (int64_t r = 1; r < extent.rows; ++r) {
      const Vector value = read(values + r * extent.columns + c, count);
      const auto stays = hn::Or(hn::Le(value, best), hn::IsNaN(best));
      best = hn::IfThenElse(stays, best, value);
      place = hn::IfThenElse(stays, place, all(static_cast<float>(r)));
    }
    float bests[lanes];
    float places[lanes];
    write(best, bests);
    write(place, places);
    for (int64_t i = 0; i < count; ++i) {
      add_element<VL_ARGMAX, double>(totals.value[c + i].f, totals.second[c + i], totals.shift[c + i], bests[i],
                                     seen + static_cast<int64_t>(places[i]), seen == 0);
    }
  }
}

// Short rows would leave most lanes idle, so they are turned into columns.
template <Accumulate along_rows, Accumulate down_columns, int64_t longest>
void turning_short_rows(Totals totals, const void* tile, Extent extent, int64_t seen) {
  if (extent.columns > longest || extent.rows < 4) return along_rows(totals, tile, extent, seen);
  constexpr int64_t most_rows = 64;
  const Load load = mover_for(VL_F32).load;
  HWY_ALIGN float turned[longest * most_rows];
  for (int64_t r = 0; r < extent.rows; r += most_rows) {
    const Extent part{extent.columns, std::min(extent.rows - r, most_rows)};
    load({const_cast<void*>(tile), r * extent.columns, 1, extent.columns}, part, turned, part.columns);
    down_columns(totals + r, turned, part, seen);
  }
}

template <vl_opcode opcode>
Accumulate pick(vl_dtype working, Direction direction) {
  const bool along = direction == Direction::along_rows;
  if (working == VL_F64) {
    return along ? elements<opcode, double, Direction::along_rows> : elements<opcode, double, Direction::down_columns>;
  }
  if constexpr (opcode != VL_VARIANCE) {
    if (working == VL_I64) {
      return along ? elements<opcode, int64_t, Direction::along_rows>
                   : elements<opcode, int64_t, Direction::down_columns>;
    }
  }
  if constexpr (opcode == VL_ARGMAX) {
    return along
               ? turning_short_rows<elements<opcode, float, Direction::along_rows>, argmax_down_columns, 4 * lanes - 1>
               : argmax_down_columns;
  } else if constexpr (opcode == VL_PROD) {
    return along ? elements<opcode, float, Direction::along_rows> : elements<opcode, float, Direction::down_columns>;
  } else {
    return along ? turning_short_rows<floats_along_rows<opcode>, floats_down_columns<opcode>, 2 * lanes>
                 : floats_down_columns<opcode>;
  }
}

}  // namespace

Accumulate select_accumulator(vl_opcode opcode, vl_dtype working, Direction direction) {
  switch (opcode) {
    case VL_PROD:
      return pick<VL_PROD>(working, direction);
    case VL_MAX:
      return pick<VL_MAX>(working, direction);
    case VL_MIN:
      return pick<VL_MIN>(working, direction);
    case VL_ARGMAX:
      return pick<VL_ARGMAX>(working, direction);
    case VL_VARIANCE:
      return pick<VL_VARIANCE>(working, direction);
    default:
      return pick<VL_SUM>(working, direction);
  }
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace volute::cpu {

HWY_EXPORT(select_accumulator);
Accumulate accumulator_for(vl_opcode opcode, vl_dtype working, Direction direction) {
  return HWY_DYNAMIC_DISPATCH(select_accumulator)(opcode, working, direction);
}

}  // namespace volute::cpu
#endif
