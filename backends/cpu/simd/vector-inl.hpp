// Vectors of floats, and their way to and from memory. Highway includes this once for each instruction set.
#if defined(VOLUTE_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef VOLUTE_VECTOR_INL
#undef VOLUTE_VECTOR_INL
#else
#define VOLUTE_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

#define VOLUTE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag tag;
constexpr std::int64_t lanes = hn::MaxLanes(tag);

/// Reads at most `count` elements; the other lanes are zero.
template <class D = Tag, class T>
HWY_INLINE hn::Vec<D> read(const T* from, std::int64_t count = lanes) {
  const hn::Rebind<T, D> narrow;
  const auto stored =
      HWY_LIKELY(count >= std::int64_t{hn::MaxLanes(D())}) ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count);
  if constexpr (sizeof(T) == sizeof(float)) {
    return stored;
  } else {
    return hn::PromoteTo(D(), stored);
  }
}

/// Writes at most `count` elements.
template <class D = Tag, class T>
HWY_INLINE void write(hn::Vec<D> value, T* to, std::int64_t count = lanes) {
  const hn::Rebind<T, D> narrow;
  hn::Vec<decltype(narrow)> stored;
  if constexpr (sizeof(T) == sizeof(float)) {
    stored = value;
  } else {
    stored = hn::DemoteTo(narrow, value);
  }
  if (HWY_LIKELY(count >= std::int64_t{hn::MaxLanes(D())})) return hn::StoreU(stored, narrow, to);
  hn::StoreN(stored, narrow, to, count);
}

HWY_INLINE Vector all(float value) { return hn::Set(tag, value); }

/// Spare lanes hold anything, and Intel's processors take a hundred cycles over a product of subnormal numbers.
struct NoSubnormals {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  NoSubnormals() { _mm_setcsr(saved | 0x8040); }
  NoSubnormals(const NoSubnormals&) = delete;
  NoSubnormals& operator=(const NoSubnormals&) = delete;
  ~NoSubnormals() { _mm_setcsr(saved); }

  unsigned saved = _mm_getcsr();
#endif
};

/// The greater of two, or NaN if either is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

}  // namespace volute::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
