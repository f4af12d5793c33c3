// Pooling as a gather and a reduction. MPSGraph's own promises nothing about ties, NaN or a last, partial window.
#include <algorithm>
#include <cmath>

#include "graph.hpp"

namespace volute::metal {
namespace {

// The pixel at the other end of a kernel cell.
struct Link {
  int64_t pixel;
  int64_t cell;
};

// For one sample: what each output reads, what each input is read by, and what each average divides by.
struct Windows {
  std::vector<std::vector<Link>> sources;
  std::vector<std::vector<Link>> readers;
  std::vector<float> divisors;

  explicit Windows(const vl_pool& pool)
      : sources(backend::volume(pool.window.output)),
        readers(backend::volume(pool.window.input)),
        divisors(sources.size()) {
    for (int64_t output = 0; output < std::ssize(sources); ++output) {
      for (int64_t cell = 0; cell < backend::volume(pool.window.kernel); ++cell) link(pool, output, cell);
    }
  }

  void link(const vl_pool& pool, int64_t output, int64_t cell) {
    const vl_window& w = pool.window;
    int64_t input = 0;
    bool inside = true;
    for (int64_t d = 2, o = output, k = cell, step = 1; d >= 0;
         o /= w.output[d], k /= w.kernel[d], step *= w.input[d--]) {
      const int64_t i = o % w.output[d] * w.stride[d] + k % w.kernel[d] * w.dilation[d] - w.before[d];
      if (i >= w.input[d] + w.after[d]) return;
      inside = inside && i >= 0 && i < w.input[d];
      input += i * step;
    }
    if (inside || pool.mode == VL_POOL_AVERAGE_PADDED) ++divisors[output];
    if (!inside) return;
    sources[output].push_back({input, cell});
    readers[input].push_back({output, cell});
  }
};

// Lists of links as constants [1, lists, longest list, 1]. Short lists are filled with the cell `no_cell`.
class Links {
 public:
  Links(Graph& graph, const std::vector<std::vector<Link>>& lists) : g_(graph) {
    std::size_t width = 1;
    for (const std::vector<Link>& links : lists) width = std::max(width, links.size());
    Sizes pixel_table;
    Sizes cell_table;
    for (std::vector<Link> links : lists) {
      links.resize(width, {0, no_cell});
      for (const Link& link : links) {
        pixel_table.push_back(link.pixel);
        cell_table.push_back(link.cell);
      }
    }
    pixels_ = g_.constant(pixel_table.data(), VL_I64, {1, std::ssize(pixel_table), 1});
    cells = g_.constant(cell_table.data(), VL_I64, {1, std::ssize(lists), static_cast<int64_t>(width), 1});
  }

  // From [batch, pixels, channels] to [batch, lists, longest list, channels].
  [[nodiscard]] Value follow(const Value& x) const {
    return g_.reshape(g_.gather(x, 1, pixels_), {x.shape[0], cells.shape[1], cells.shape[2], x.shape[2]});
  }
  [[nodiscard]] Value follow(const Value& x, float filler) const {
    return g_.select(g_.compare(api::equal, cells, g_.integer(no_cell)), g_.real(filler), follow(x));
  }

  Value cells;

 private:
  static constexpr int64_t no_cell = max_elements;

  Graph& g_;
  Value pixels_;
};

}  // namespace

void add_pool(Graph& g, const vl_op& op) {
  const vl_pool& pool = op.pool;
  const bool forward = op.kind == VL_POOL;
  const Windows windows(pool);
  const Links links(g, forward ? windows.sources : windows.readers);
  const int64_t outputs = std::ssize(windows.sources);
  const auto input = [&](int i) {
    const int64_t pixels = forward ? std::ssize(windows.readers) : outputs;
    return g.widen(g.load(dense(op.inputs[i], {pool.batch, pixels, pool.channels})));
  };
  const auto store = [&](int i, const Value& values) { g.store(dense(op.outputs[i], values.shape), values); };
  const auto divided = [&](const Value& x, const Sizes& shape) {
    return g.apply(api::divide, x, g.constant(windows.divisors.data(), VL_F32, shape));
  };

  if (pool.mode == VL_POOL_MAX && forward) {
    const Value cells = links.follow(input(0), -INFINITY);
    store(0, g.greatest(cells, 2));
    if (op.output_count > 1) store(1, g.first_greatest(cells, 2, links.cells));
  } else if (pool.mode == VL_POOL_MAX) {
    const Value won = g.compare(api::equal, links.follow(input(1)), links.cells);
    store(0, g.reduce(api::sum, g.select(won, links.follow(input(0)), g.real(0)), 2));
  } else if (forward) {
    store(0, divided(g.reduce(api::sum, links.follow(input(0), 0), 2), {outputs, 1, 1}));
  } else {
    store(0, g.reduce(api::sum, links.follow(divided(input(0), {outputs, 1}), 0), 2));
  }
}

}  // namespace volute::metal
