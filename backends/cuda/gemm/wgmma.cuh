// Hopper's matrix instructions for a group of four warps, on operands in shared memory.
#pragma once

/// Rows of 128 bytes, whose 16-byte chunks are swizzled within each eight rows.
DEVICE u32 swizzled(int row, int chunk) { return row * 128 + ((chunk ^ row % 8) << 4); }

/// The bytes of 64 rows. Where k runs down the rows, each further 64 of m or n is another such slab.
constexpr int slab_bytes = 64 * 128;

/// Describes 16 of k, from `k` on.
template <bool DepthMajor>
DEVICE u64 matrix_descriptor(u32 address, int k) {
  constexpr u64 swizzle = u64(1) << 62;
  constexpr u64 eight_rows = u64(1024 >> 4) << 32;
  constexpr u64 next_slab = u64(DepthMajor ? 1 : slab_bytes >> 4) << 16;
  return swizzle | eight_rows | next_slab | ((address & 0x3FFFF) >> 4) + k * (DepthMajor ? 2 : 128) / 16;
}

/// Makes this thread's writes to shared memory visible to the matrix instructions.
DEVICE void publish_operands() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

/// Keeps the compiler from moving uses of the sums across the calls above.
template <int Count>
DEVICE void pin(f32 (&sums)[Count]) {
  UNROLL for (f32& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define TEN(tens)                                                                                           \
  "%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens \
  "8,%" #tens "9,"
#define WGMMA(n, type, registers, a, b, adds, flags, ...)                                                         \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type \
               "." type " {" registers "}, " a ", " b ", p, 1, 1, " flags "; }"                                   \
               : __VA_ARGS__                                                                                      \
               : "l"(left), "l"(right), "r"(int(adding)), "n"(int(!ADepthMajor)), "n"(int(!BDepthMajor)))
#define WGMMA_64(type) \
  WGMMA(64, type, TEN() TEN(1) TEN(2) "%30,%31", "%32", "%33", "%34", "%35, %36", SUMS_16(0), SUMS_16(16))
#define WGMMA_128(type)                                                                                         \
  WGMMA(128, type, TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60,%61,%62,%63", "%64", "%65", "%66", "%67, %68", \
        SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48))

/// Starts a product of 64 rows by 2 * Count columns. Each warp has 16 of the rows. Lane l's sums[4 * j + 2 * h + i] is
/// at row 8 * h + l / 4 and column 8 * j + l % 4 * 2 + i.
template <class Element, bool ADepthMajor, bool BDepthMajor, int Count>
DEVICE void multiply(f32 (&sums)[Count], u64 left, u64 right, bool adding) {
  constexpr bool brain = is_same<Element, bf16>;
  if constexpr (Count == 32 && brain) WGMMA_64("bf16");
  if constexpr (Count == 32 && !brain) WGMMA_64("f16");
  if constexpr (Count == 64 && brain) WGMMA_128("bf16");
  if constexpr (Count == 64 && !brain) WGMMA_128("f16");
}
