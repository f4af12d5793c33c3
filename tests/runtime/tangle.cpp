#include <volute/autograd.hpp>
#include <volute/ops.hpp>
#include <volute/runtime.hpp>

#include <random>

#include "harness.hpp"
#include "program.hpp"

namespace {

using vl::Tensor;

// Values stay small whole numbers, so the order of a sum cannot change which side of a comparison they fall on.
class Tangle {
 public:
  explicit Tangle(unsigned seed) : random_(seed) {}

  std::vector<Observation> run() && {
    for (Tensor& x : pool_) x = leaf(any_shape());
    for (int line = 0; line < 40; ++line) {
      const int source = below(pool_.size());
      Tensor result = apply(pool_[source], pool_[below(pool_.size())]);
      if (result.numel() > 2000) continue;
      // Overwriting a handle ends a value's life, which is what lets the runtime reuse or never store it.
      pool_[below(2) == 0 ? source : below(pool_.size())] = std::move(result);
      if (below(25) == 0) vl::flush();
      if (below(20) == 0) seen_.push_back({"line " + std::to_string(line), pool_[source].detach()});
    }
    Tensor loss = leaves_[0].sum().to(vl::DType::f32);
    for (Tensor& x : pool_) {
      loss += (x.to(vl::DType::f32) * whole_numbers(x.shape())).sum();
      if (below(2) == 0) seen_.push_back({"result", x.detach()});
      x = {};
    }
    if (below(2) == 0) vl::flush();
    for (const Tensor& gradient : vl::grad(loss, leaves_, {.allow_unused = true})) {
      if (gradient.defined()) seen_.push_back({"gradient", gradient});
    }
    vl::flush();
    return std::move(seen_);
  }

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }

  vl::Shape any_shape() {
    vl::Shape shape = vl::Shape::filled(1 + below(4), 0);
    for (std::int64_t& size : shape) size = std::array{1, 2, 2, 3, 4, 4, 6}[below(7)];
    return shape;
  }

  // The same number of elements, with the prime factors dealt out anew.
  vl::Shape reshaped(std::int64_t count) {
    vl::Shape shape = vl::Shape::filled(1 + below(4), 1);
    for (std::int64_t factor = 2; count > 1; ++factor) {
      for (; count % factor == 0; count /= factor) shape[below(shape.size())] *= factor;
    }
    return shape;
  }

  Tensor whole_numbers(const vl::Shape& shape) {
    std::vector<float> values(shape.numel());
    for (float& value : values) value = static_cast<float>(below(7) - 3);
    return vl::tensor(values, shape, on_device());
  }

  Tensor leaf(const vl::Shape& shape) { return leaves_.emplace_back(whole_numbers(shape).requiring_grad()); }

  // Some of x's elements, or new ones, in a shape that broadcasts to the one given.
  Tensor fitted(const Tensor& x, vl::Shape shape) {
    if (x.shape() == shape && below(3) != 0) return x;
    for (std::int64_t& size : shape) size = below(4) == 0 ? 1 : size;
    if (x.numel() < shape.numel()) return leaf(shape);
    const std::int64_t start = below(2) * (x.numel() - shape.numel());
    return x.flatten().slice(0, start, start + shape.numel()).reshape(shape);
  }

  Tensor apply(Tensor a, const Tensor& b) {
    const auto small = [](const Tensor& x) { return vl::clamp(x, -5, 5); };
    const int axis = below(a.rank());
    const int other = below(a.rank());
    const std::int64_t start = below(a.size(axis));
    const std::int64_t step = 1 + below(2);
    const vl::Ints axes = axis == other ? vl::Ints{axis} : vl::Ints{axis, other};
    switch (below(21)) {
      case 0:
        return a.transpose(axis, other);
      case 1:
        return a.reshape(reshaped(a.numel()));
      case 2:
        return a.slice(axis, start, a.size(axis), step);
      case 3:
        return vl::flip(a, axes);
      case 4:
        return a.rank() < 5 ? vl::stack({a, -a}, axis) : a.select(axis, start);
      case 5:
        return vl::repeat_interleave(a, 2, axis);
      case 6:
        return small(a + fitted(b, a.shape()));
      case 7:
        return small(a * fitted(b, a.shape()));
      case 8:
        return vl::where(a > 0, fitted(b, a.shape()), -a);
      case 9:
        return 1 - a;
      case 10:
        return small(a.sum(axes, true));
      case 11:
        return small(a - a.max(axes, true) + a.sum({other}, true));
      case 12:
        return small(a + a.argmax(axis, true));
      case 13: {
        vl::Region region(axis + 1);
        region[axis] = {start, a.size(axis), step};
        return a.set(region, fitted(b, a.slice(region).shape()));
      }
      case 14:
        return vl::cat({a, vl::abs(a).slice(axis, start)}, axis);
      case 15:
        return vl::pad(a, {start, step}, step == 1 ? vl::PaddingMode::constant : vl::PaddingMode::replicate, 2);
      case 16:
        return a.rank() < 2 ? a : small(vl::matmul(a, a.transpose(-1, -2)));
      case 17:
        return vl::gather(a, axis, vl::argsort(a, axis));
      case 18:
        return a + (a.detach().to(vl::DType::bf16) * 1.003 * 1.003 == a);  // True only if each product is rounded.
      case 19:
        return a.rank() < 3 ? a : vl::max_pool(a + 1, 2, {.stride = 1, .padding = 1}) - 1;
      default:
        return small((a.to(vl::DType::i32) - 1).to(vl::DType::u8) + a.min() * a);
    }
  }

  std::mt19937 random_;
  std::array<Tensor, 4> pool_;
  std::vector<Tensor> leaves_;
  std::vector<Observation> seen_;
};

}  // namespace

std::vector<Observation> run_tangle(const ProgramOptions& options) { return Tangle(options.seed).run(); }
