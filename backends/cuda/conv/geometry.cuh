// A convolution as both the host and the kernels see it.
//
// Every pass relates a source image to a target image: x to y in the forward pass, dy to dx in the data gradient, and x
// to dy in the weight gradient, which reads both. The structs hold nothing but ints, so that the host can spell one out
// as a constant in a kernel's source.
#pragma once

namespace volute::cuda::conv {

constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }
constexpr int align(int a, int b) { return divide_up(a, b) * b; }
constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int larger(int a, int b) { return a > b ? a : b; }

/// The filter along one dimension.
///
/// Kernels go along it in cells. A cell moves on by `stride` sources and makes one target, or when transposed, moves on
/// by one source and makes `stride` targets. Dilation without stride splits the axis into `pitch` interleaved phases,
/// each an undilated convolution. Local places count the pixels of one phase, from the first of a run of cells.
struct Axis {
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int padding = 0;
  int transposed = 0;

  [[nodiscard]] constexpr int pitch() const { return stride == 1 ? dilation : 1; }
  [[nodiscard]] constexpr int sources() const { return transposed != 0 ? 1 : stride; }
  [[nodiscard]] constexpr int targets() const { return transposed != 0 ? stride : 1; }
  /// How many cells of each phase cover so many targets.
  [[nodiscard]] constexpr int cells(int size) const { return divide_up(size, pitch() * targets()); }
  /// How many runs of `length` cells cover so many targets, counting each phase.
  [[nodiscard]] constexpr int runs(int size, int length) const { return divide_up(cells(size), length) * pitch(); }

  [[nodiscard]] constexpr int first_target(int phase, int cell) const { return phase + cell * pitch() * targets(); }
  [[nodiscard]] constexpr int first_source(int phase, int cell) const {
    return phase + cell * pitch() * sources() + origin();
  }

  /// The source that a target reads through a tap. It is negative in the padding, and where there is none.
  [[nodiscard]] constexpr int source(int target, int tap) const {
    if (transposed == 0) return target * stride + tap * dilation - padding;
    const int scaled = target + padding - tap * dilation;
    return scaled % stride == 0 ? scaled / stride : -1;
  }

  /// The same in local places, which are negative only where there is none.
  [[nodiscard]] constexpr int local_source(int target, int tap) const {
    const int step = tap * dilation / pitch();
    if (transposed == 0) return target * stride + step;
    const int scaled = target + lead() - step;
    return scaled % stride == 0 ? scaled / stride : -1;
  }

  /// How many local sources a run of cells reads.
  [[nodiscard]] constexpr int span(int length) const {
    return transposed != 0 ? (length * stride - 1 + lead()) / stride + 1 : local_source(length - 1, taps - 1) + 1;
  }

  /// The first source of the first cell.
  [[nodiscard]] constexpr int origin() const {
    const int reach = (taps - 1) * dilation - padding;
    if (transposed == 0) return -padding;
    return reach < 0 ? divide_up(-reach, stride) : -(reach / stride);
  }
  [[nodiscard]] constexpr int lead() const { return (padding - stride * origin()) / pitch(); }
};

/// What a kernel is compiled for, apart from its tiling.
struct Filter {
  Axis axes[3];  ///< Depth, height and width.
  int groups;
  int source_width;  ///< The channels of one group.
  int target_width;
  int element_bytes;
  int biased;
  int gradient;  ///< Whether the pass is the weight gradient.

  [[nodiscard]] constexpr int taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  [[nodiscard]] constexpr bool transposed() const { return axes[0].transposed != 0; }
  /// The innermost size of the weight.
  [[nodiscard]] constexpr int input_width() const { return transposed() ? target_width : source_width; }
  [[nodiscard]] constexpr int weights() const { return groups * source_width * target_width * taps(); }
};

struct Image {
  int sizes[3];
  int sample_pixels;  ///< Not always their product: the batch may be folded into an axis that the filter leaves alone.
};

/// What a kernel is told at run time.
struct Geometry {
  int batch;
  Image source;
  Image target;
  int band;  ///< For depthwise kernels, how many cells each thread goes down.
};

}  // namespace volute::cuda::conv
