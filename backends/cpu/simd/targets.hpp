// The instruction sets that kernels are compiled for: AVX-512, AVX2, NEON and the compiler's baseline.
// Include it before any header of Highway's.
#pragma once

#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
