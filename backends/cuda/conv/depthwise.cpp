// Chooses tilings for the depthwise kernels.
#include <fmt/format.h>

#include "conv/plan.hpp"
#include "conv/strips.cuh"

namespace volute::cuda::conv {
namespace {

constexpr int block_threads = 128;

int registers(const Problem& problem, const Strips& tiling) {
  const auto words = [&](int bytes) { return divide_up(bytes * tiling.vector, 4); };
  const int sources = tiling.together * tiling.down().sources() * tiling.span();
  const int targets = tiling.down().targets() * tiling.targets();
  const int loops = problem.source_loop.registers + problem.target_loop.registers;
  const int written = problem.filter.gradient != 0 ? 0 : problem.filter.element_bytes;
  return 28 + tiling.vector * (tiling.together * tiling.inner() + tiling.open() * targets + sources + loops) +
         sources * words(problem.source_bytes()) + targets * words(problem.target_bytes() - written);
}

// The instructions of one step of one thread.
double instructions(const Problem& problem, const Strips& tiling) {
  const bool gradient = problem.filter.gradient != 0;
  const int widen = problem.filter.element_bytes == 2 ? 1 : 0;
  const auto pixel = [&](const LoopCost& loop) { return 3 + tiling.vector * (widen + loop.instructions); };
  const int outer = gradient ? 1 : tiling.outer();
  const int reloads = outer > tiling.together ? tiling.inner() * pixel({}) : 0;
  const int shifts = gradient ? (tiling.open() - 1) * tiling.cells * tiling.vector : 0;
  const int rows = tiling.down().sources() * (16 + tiling.span() * pixel(problem.source_loop));
  return outer * (rows + reloads + tiling.inner() * tiling.cells * tiling.vector) + shifts +
         tiling.down().targets() * (16 + tiling.targets() * pixel(problem.target_loop));
}

struct Spread {
  int band = 0;
  int rows = 0;
  double cycles = HUGE_VAL;
};

Spread spread_by(int band, const Problem& problem, const Strips& tiling, int resident) {
  const Geometry& geometry = problem.geometry;
  const int64_t workers = ceil_div(tiling.height(geometry), band) * tiling.strips(geometry);
  const int64_t rows = ceil_div(workers, tiling.workers);
  const int64_t blocks = ceil_div(rows * tiling.columns(), problem.gpu.multiprocessors);
  const int cells = tiling.down().cells(geometry.target.sizes[1]);
  const double steps = band + (band % cells == 0 ? 0 : tiling.open() - 1);
  const int runs = divide_up(band, cells) + (band % cells != 0 && cells % band != 0 ? 1 : 0);
  const int rounds = problem.filter.gradient != 0 ? 1 : tiling.outer() / tiling.together;

  const double each = instructions(problem, tiling);
  const double start = 200 + 10.0 * tiling.outer() * tiling.inner() * tiling.slab() / tiling.threads();
  const double work = steps * each + runs * (100 + (tiling.open() - 1) * each / tiling.open()) + start;
  const double issue = 1.2 * work * static_cast<double>(ceil_div(blocks * divide_up(tiling.threads(), 32), 4));
  const double waits = std::max((steps + runs + 1) * (memory_latency + (rounds - 1) * memory_latency / 3), 2 * work);
  const double cycles =
      overlapped(issue, waits * static_cast<double>(ceil_div(blocks, resident)), problem.memory_cycles());
  return {band, static_cast<int>(rows), cycles};
}

// Bands that fill the GPU once, or the nearest on either side that end where images do.
Spread spread(const Problem& problem, const Strips& tiling, int resident) {
  const Geometry& geometry = problem.geometry;
  const int workers = resident * problem.gpu.multiprocessors / tiling.columns() * tiling.workers;
  const int even = divide_up(tiling.height(geometry), std::max(workers / tiling.strips(geometry), 1));
  const int cells = tiling.down().cells(geometry.target.sizes[1]);
  const int parts = std::max(cells / even, 1);
  Spread best;
  for (const int band : {even, align(even, cells), std::max(even / cells, 1) * cells, divide_up(cells, parts),
                         divide_up(cells, parts + 1)}) {
    const Spread next = spread_by(band, problem, tiling, resident);
    if (next.cycles < best.cycles) best = next;
  }
  return best;
}

// Divides a block among channels and strips, so that few threads idle and each pixel's part is long.
void choose_lanes(Strips& tiling, int shared_bytes) {
  const int vectors = tiling.filter.groups / tiling.vector;
  Strips trial = tiling;
  double best = 0;
  for (trial.lanes = 1; trial.lanes <= std::min(vectors, block_threads); ++trial.lanes) {
    trial.workers = block_threads / trial.lanes;
    const int bytes = trial.slab() * trial.filter.element_bytes;
    const double busy = 1.0 * vectors * trial.workers / (trial.slabs() * block_threads);
    const double score = busy * (trial.slabs() == 1 ? 1 : bytes / (align(bytes, 32) + (bytes % 32 == 0 ? 8.0 : 32.0)));
    if (score > best && trial.shared_bytes() <= shared_bytes / 2) {
      best = score;
      tiling = trial;
    }
  }
}

// Notes which columns are inside the images in all strips: those that are in both the first and the last.
void find_sure_columns(Strips& tiling, const Geometry& geometry) {
  const Axis across = tiling.across();
  const int phase = across.pitch() - 1;
  const int cell = (tiling.strips(geometry) / across.pitch() - 1) * tiling.cells;
  const auto sources = [&](int first) {
    return Columns::inside(first, tiling.span(), across.pitch(), geometry.source.sizes[2]);
  };
  tiling.sure_sources = {sources(across.first_source(0, 0)).begin, sources(across.first_source(phase, cell)).end};
  if (tiling.pieces() > 1) tiling.sure_sources = {tiling.span(), 0};
  tiling.sure_targets =
      Columns::inside(across.first_target(phase, cell), tiling.targets(), across.pitch(), geometry.target.sizes[2]);
}

Plan plan_of(const Problem& problem, Strips tiling) {
  find_sure_columns(tiling, problem.geometry);
  const char* rows = tiling.slides != 0 ? "sliding" : "whole";
  return {.name = fmt::format("depthwise {} {}x{}{}", rows, tiling.cells, tiling.vector,
                              tiling.together > 1 ? " at once" : ""),
          .family = "depthwise",
          .layout = "strips.cuh",
          .type = "Strips",
          .tiling = ints_of(tiling),
          .threads = tiling.threads(),
          .lanes = tiling.vector,
          .shared_bytes = tiling.shared_bytes(),
          .columns = tiling.columns(),
          .spread = [=](Geometry& geometry, int resident) {
            const Spread chosen = spread(problem, tiling, resident);
            geometry.band = chosen.band;
            return chosen.rows;
          }};
}

void consider_strips(Shortlist<Strips>& shortlist, const Problem& problem, Strips tiling) {
  choose_lanes(tiling, problem.gpu.shared_bytes);
  if (tiling.lanes == 0) return;
  for (const int cells : {1, 2, 3, 4, 6, 7, 8, 14, 16}) {
    tiling.cells = cells;
    const int needed = align(registers(problem, tiling), 8);
    if (needed > 264 || cells > 2 * tiling.across().cells(problem.geometry.target.sizes[2])) return;
    const int resident =
        std::min(512 / std::min(needed, 256), problem.gpu.shared_bytes / (tiling.shared_bytes() + 1024));
    const int kind =
        ((std::bit_width(cells - 1U) * 16 + tiling.vector) * 2 + tiling.slides) * 2 + (tiling.together > 1 ? 1 : 0);
    shortlist.consider(tiling, kind, spread(problem, tiling, std::max(resident, 1)).cycles);
  }
}

}  // namespace

std::vector<Plan> depthwise_plans(const Problem& problem) {
  const Filter& filter = problem.filter;
  const Axis& width = filter.axes[2];
  constexpr int longest = 32;
  Strips tiling{};
  tiling.filter = filter;
  tiling.piece = width.taps <= longest ? width.taps
                                       : align(divide_up(width.taps, divide_up(width.taps, longest)), width.targets());

  Shortlist<Strips> shortlist;
  for (tiling.vector = 1; filter.groups % tiling.vector == 0 && tiling.vector * filter.element_bytes <= 16;
       tiling.vector *= 2) {
    for (const bool slides : {true, false}) {
      if (slides && (filter.axes[1].taps == 1 || tiling.pieces() > 1)) continue;
      tiling.slides = slides ? 1 : 0;
      tiling.together = 1;
      consider_strips(shortlist, problem, tiling);
      tiling.together = tiling.outer();
      if (tiling.together > 1 && filter.gradient == 0) consider_strips(shortlist, problem, tiling);
    }
  }
  return shortlist.plans([&](const Strips& chosen) { return plan_of(problem, chosen); });
}

}  // namespace volute::cuda::conv
