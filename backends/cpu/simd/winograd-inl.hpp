// The transforms of F(4x4, 3x3) and F(2x2, 5x5), from the Toom-Cook construction.
#if defined(VOLUTE_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef VOLUTE_WINOGRAD_INL
#undef VOLUTE_WINOGRAD_INL
#else
#define VOLUTE_WINOGRAD_INL
#endif

#include "simd/products.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace volute::cpu::HWY_NAMESPACE::winograd {

template <int row_count, int column_count>
struct Matrix {
  static constexpr int rows = row_count;
  static constexpr int columns = column_count;
  double at[rows][columns]{};

  [[nodiscard]] constexpr auto transposed() const {
    Matrix<columns, rows> result;
    for (int i = 0; i < rows * columns; ++i) result.at[i % columns][i / columns] = at[i / columns][i % columns];
    return result;
  }
};

// With infinity as the sixth. They lose fewer bits than the usual 0, ±1 and ±2.
constexpr double points[]{0, 0.625, -0.625, 1.5, -1.5};

// Evaluates a polynomial at the points.
template <int terms>
constexpr Matrix<6, terms> evaluation(bool normalised) {
  Matrix<6, terms> result;
  for (int j = 0; j < 5; ++j) {
    double power = 1;
    for (int other = 0; normalised && other < 5; ++other) power /= other == j ? 1 : points[j] - points[other];
    for (int i = 0; i < terms; ++i, power *= points[j]) result.at[j][i] = power;
  }
  result.at[5][terms - 1] = 1;
  return result;
}

// Row j is the polynomial whose roots are the other points.
constexpr Matrix<6, 6> interpolation() {
  Matrix<6, 6> result;
  for (int j = 0; j < 6; ++j) {
    double* row = result.at[j];
    row[0] = 1;
    for (int other = 0; other < 5; ++other) {
      for (int i = 5; other != j && i >= 0; --i) row[i] = (i > 0 ? row[i - 1] : 0) - points[other] * row[i];
    }
  }
  return result;
}

constexpr auto from_input = interpolation();
template <int taps>
constexpr auto from_filter = evaluation<taps>(true);
template <int taps>
constexpr auto from_output = evaluation<7 - taps>(false);
template <int taps>
constexpr auto to_filter = from_filter<taps>.transposed();
template <int taps>
constexpr auto to_output = from_output<taps>.transposed();

// One row of the matrix times a vector. Unrolling leaves only the terms that are not zero.
template <const auto& matrix>
HWY_INLINE Vector dot(int row, const Vector* values) {
  Vector sum = all(0);
  bool empty = true;
  VOLUTE_UNROLL for (int i = matrix.columns - 1; i >= 0; --i) {
    const auto factor = static_cast<float>(matrix.at[row][i]);
    if (factor == 0) continue;
    sum = !empty ? hn::MulAdd(all(factor), values[i], sum) : factor == 1 ? values[i] : hn::Mul(all(factor), values[i]);
    empty = false;
  }
  return sum;
}

/// to = matrix from matrixᵀ
template <const auto& matrix>
void transform(const Transformation& given) {
  const Transformation job = given;
  for (int64_t c = 0; c < job.channels; c += lanes) {
    Vector half[matrix.rows][matrix.columns];
    VOLUTE_UNROLL for (int i = 0; i < matrix.columns; ++i) {
      Vector line[matrix.columns];
      VOLUTE_UNROLL for (int j = 0; j < matrix.columns; ++j) line[j] =
          read(job.from + i * job.from_row + j * job.from_column + c);
      VOLUTE_UNROLL for (int j = 0; j < matrix.rows; ++j) half[j][i] = dot<matrix>(j, line);
    }
    const Vector bias = job.bias != nullptr ? read(job.bias + c) : all(0);
    VOLUTE_UNROLL for (int j = 0; j < matrix.rows; ++j) {
      VOLUTE_UNROLL for (int i = 0; i < matrix.rows; ++i) {
        float* to = job.to + i * job.to_row + j * job.to_column + c;
        const Vector value = dot<matrix>(i, half[j]);
        if constexpr (matrix.rows % 2 == 1) {  // A filter.

          write(job.adds ? hn::Add(value, read(to, job.channels - c)) : value, to, job.channels - c);
        } else {
          write(matrix.rows < 6 ? hn::Add(value, bias) : value, to);
        }
      }
    }
  }
}

template <int taps>
constexpr Transforms transforms{transform<from_input>, transform<from_filter<taps>>, transform<from_output<taps>>,
                                transform<to_output<taps>>, transform<to_filter<taps>>};

}  // namespace volute::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
