#include "products/boxes.hpp"

namespace volute::cpu {

Sweep union_of(const std::vector<Sweep>& phases) {
  Sweep whole = phases[0];
  whole.taps.clear();
  for (int axis = 0; axis < 3; ++axis) {
    int64_t high = whole.low[axis];
    for (const Sweep& phase : phases) {
      whole.low[axis] = std::min(whole.low[axis], phase.low[axis]);
      high = std::max(high, phase.low[axis] + phase.reach[axis]);
    }
    whole.reach[axis] = high - whole.low[axis];
    whole.spacing[axis] = std::min(whole.spacing[axis], whole.target[axis]);
  }
  return whole;
}

Point staged_size(const Sweep& sweep, const Point& box) {
  Point size;
  for (int axis = 0; axis < 3; ++axis) size[axis] = (box[axis] - 1) * sweep.step[axis] + sweep.reach[axis];
  return size;
}

Point filled_size(const Sweep& sweep, const Point& box) {
  return {box[0] * sweep.spacing[0], box[1] * sweep.spacing[1], box[2] * sweep.spacing[2]};
}

Point grid_of(const Sweep& sweep, const Point& box) {
  return {divide_up(sweep.count[0], box[0]), divide_up(sweep.count[1], box[1]), divide_up(sweep.count[2], box[2])};
}

namespace {

// Copies cost by the pixel and by the row, so short rows and narrow chunks are dear.
double staging_cost(const Sweep& sweep, const Cut& cut) {
  const Point size = staged_size(sweep, cut.box);
  const auto rows = static_cast<double>(backend::volume(grid_of(sweep, cut.box)) * size[0] * size[1]);
  return rows * static_cast<double>(size[2] * (cut.chunk + 24) + 256) / static_cast<double>(cut.chunk);
}

}  // namespace

// Halves whatever adds least to the copying, until a job is small enough and there are enough of them.
Cut cut_of(const Sweep& sweep, int64_t batch, int64_t channels, double source_ratio, int parts, double most_floats) {
  Cut cut{sweep.count, even_piece(channels, tile_size, step_group),
          round_up(sweep.count[2], 7) < round_up(sweep.count[2], 8) ? 7 : 8};
  cut.box[2] = round_up(cut.box[2], cut.strip);
  while (true) {
    const auto pixels = static_cast<double>(backend::volume(staged_size(sweep, cut.box))) * source_ratio +
                        static_cast<double>(backend::volume(filled_size(sweep, cut.box)));
    const int64_t jobs = batch * backend::volume(grid_of(sweep, cut.box)) * divide_up(channels, cut.chunk);
    if (pixels * static_cast<double>(cut.chunk) <= most_floats && jobs * 8 >= round_up(jobs, parts) * 7) return cut;
    std::vector<Cut> smaller;
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t unit = axis == 2 ? cut.strip : 1;
      if (cut.box[axis] > unit) smaller.emplace_back(cut).box[axis] = round_up(divide_up(cut.box[axis], 2), unit);
    }
    if (cut.chunk > step_group) smaller.push_back({cut.box, round_up(cut.chunk / 2, step_group), cut.strip});
    if (smaller.empty()) return cut;
    cut = std::ranges::min(smaller, {}, [&](const Cut& each) { return staging_cost(sweep, each); });
  }
}

}  // namespace volute::cpu
