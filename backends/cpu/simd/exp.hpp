// exp(x) is 2^n exp(r), for the whole n that is nearest to x / ln 2. Steps and machine code share these numbers, so
// that they give the same bits.
#pragma once

namespace volute::cpu {

/// Past these the result is 0 or infinite.
constexpr float exp_least = -104;
constexpr float exp_most = 89;
/// In two parts, of which the first times n is exact.
constexpr float minus_ln2[]{-0.693359375F, 2.12194440e-4F};
/// The series of exp(r), from the highest power.
constexpr float exp_terms[]{1 / 5040.F, 1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F, 1, 1};

}  // namespace volute::cpu
