// What every kernel starts with: element types, and packs of them that move in one access. No CUDA header is needed.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
enum class bf16 : u16 {};
enum class f16 : u16 {};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <bool First, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool First, class A, class B>
using Choose = typename Choice<First, A, B>::Type;

/// The type in which a T is computed.
template <class T>
using Value = Choose<sizeof(T) == 2, f32, Choose<is_same<T, u8> || is_same<T, i32>, i64, T>>;

/// Every kernel calls this before it touches global memory. On Hopper a kernel starts while the one before it is still
/// running, and waits here. The compiler may move __ldg and __restrict__ loads above the wait, so use neither.
DEVICE void begin_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Rounds two numbers to a 16-bit T, in one word.
template <class T>
DEVICE u32 pack_pair(f32 low, f32 high) {
  u32 word;
  if constexpr (is_same<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
}

/// Half 0 or 1 of such a word.
template <class T>
DEVICE f32 unpack_half(u32 word, int half) {
  if constexpr (is_same<T, bf16>) {
    return __uint_as_float(half == 0 ? word << 16 : word & 0xffff0000U);
  } else {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(u16(word >> 16 * half)));
    return value;
  }
}

template <class T>
DEVICE Value<T> widen(T x) {
  if constexpr (sizeof(T) == 2) {
    return unpack_half<T>(u16(x), 0);
  } else {
    return x;
  }
}

template <class T>
DEVICE T narrow(Value<T> x) {
  if constexpr (sizeof(T) == 2) {
    return T(u16(pack_pair<T>(x, 0)));
  } else {
    return T(x);
  }
}

/// The nearest value that a T can hold.
template <class T>
DEVICE Value<T> round_to(Value<T> x) {
  if constexpr (is_same<T, bf16>) {
    return __uint_as_float(pack_pair<T>(0, x));
  } else {
    return widen(narrow<T>(x));
  }
}

/// V consecutive elements, where V is a power of two. 16-bit elements stay two to a register.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack {
  static constexpr bool paired = sizeof(T) == 2 && V > 1;
  Choose<paired, u32, T> data[paired ? V / 2 : V];

  static DEVICE Pack load(const void* from) { return *static_cast<const Pack*>(from); }
  DEVICE void store(void* to) const { *static_cast<Pack*>(to) = *this; }

  /// Rounds the values.
  static DEVICE Pack of(const Value<T> (&values)[V]) {
    Pack pack;
    if constexpr (paired) {
      UNROLL for (int i = 0; i < V / 2; ++i) pack.data[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
    } else {
      UNROLL for (int i = 0; i < V; ++i) pack.data[i] = narrow<T>(values[i]);
    }
    return pack;
  }

  /// Reads elements that are `stride` apart.
  static DEVICE Pack gather(const T* from, i64 stride) {
    Pack pack;
    if constexpr (paired) {
      UNROLL for (int i = 0; i < V; i += 2) pack.data[i / 2] = u32(from[i * stride]) | u32(from[(i + 1) * stride])
                                                                                           << 16;
    } else {
      UNROLL for (int i = 0; i < V; ++i) pack.data[i] = from[i * stride];
    }
    return pack;
  }

  /// Writes elements that are `stride` apart.
  DEVICE void scatter(T* to, i64 stride) const {
    if constexpr (paired) {
      UNROLL for (int i = 0; i < V; ++i) to[i * stride] = T(u16(data[i / 2] >> i % 2 * 16));
    } else {
      UNROLL for (int i = 0; i < V; ++i) to[i * stride] = data[i];
    }
  }

  DEVICE Value<T> operator[](int i) const {
    if constexpr (paired) {
      return unpack_half<T>(data[i / 2], i % 2);
    } else {
      return widen(data[i]);
    }
  }
};

/// The value that the lane `mask` away holds, for any struct of whole words. All 32 lanes must call it.
template <class T>
DEVICE T shuffle_xor(T value, int mask) {
  u32 words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  UNROLL for (u32& word : words) word = __shfl_xor_sync(~0U, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}
