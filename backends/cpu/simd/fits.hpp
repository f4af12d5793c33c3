// The numbers in the elementary functions. Steps and machine code share them, so that they give the same bits.
#pragma once

#include <array>
#include <cstddef>

namespace volute::cpu {

/// exp(x) is 2^n exp(r), for the whole n that is nearest to x / ln 2. Past these it is 0 or infinite.
constexpr float exp_least = -104;
constexpr float exp_most = 89;
/// In two parts, of which the first times n is exact.
constexpr float minus_ln2[]{-0.693359375F, 2.12194440e-4F};
/// The series of exp(r), from the highest power.
constexpr std::array<float, 8> exp_terms{1 / 5040.F, 1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F, 1, 1};

/// An odd function that levels off at 1, as x times a minimax ratio of polynomials in x squared.
template <std::size_t count>
struct Saturating {
  float bound;  ///< Where it has reached 1.
  std::array<float, count> above;
  std::array<float, count> below;
};

constexpr Saturating<6> erf_fit{
    4,
    {2.05017172e-6F, 2.84883525e-4F, 3.76547266e-3F, 0.0527482961F, 0.19040257F, 1.12837915F},
    {3.80926278e-5F, 1.16250793e-3F, 0.0149689261F, 0.114107581F, 0.502072625F, 1}};
constexpr Saturating<5> tanh_fit{9.1F,
                                 {1.32429019e-8F, 2.05341184e-5F, 3.49129201e-3F, 0.133775011F, 1},
                                 {7.73248019e-7F, 3.27842339e-4F, 0.0258609205F, 0.46710822F, 1}};

}  // namespace volute::cpu
