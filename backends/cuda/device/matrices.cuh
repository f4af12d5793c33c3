// Asynchronous copies and warp-wide matrix instructions, all of which Ampere has.
#pragma once

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

/// Starts to copy a pack from global to shared memory, or to fill it with zeros if it is not `there`.
template <class P>
DEVICE void copy_async(void* to, const void* from, bool there = true) {
  constexpr int bytes = sizeof(P) < 16 ? sizeof(P) : 16;
  if constexpr (bytes < 4) {
    (there ? P::load(from) : P{}).store(to);
  } else if constexpr (bytes < 16) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(bytes),
                 "r"(there ? bytes : 0));
  } else {
    UNROLL for (int i = 0; i < sizeof(P); i += 16) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to) + i),
                   "l"(static_cast<const char*>(from) + i), "r"(there ? 16 : 0));
    }
  }
}

DEVICE void end_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for this thread's copies, except for those of the latest `Pending` calls of end_copies.
template <int Pending>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Loads four matrices of 8 rows by 16 bytes. Each lane names one row.
DEVICE void load_matrices(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row)));
}

DEVICE void load_transposed(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row)));
}

DEVICE void load_transposed(u32 (&words)[2], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(words[0]), "=r"(words[1])
               : "r"(shared_address(row)));
}

#define MMA(shape_and_types)                                                                                 \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// Adds the product of 16 rows and 8 columns of 32 bytes each. Of an f32 it sees only the leading 11 bits.
template <class T>
DEVICE void mma(f32 (&sums)[4], const u32 (&a)[4], const u32 (&b)[2]) {
  if constexpr (is_same<T, bf16>) MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (is_same<T, f16>) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (is_same<T, f32>) MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}
