// Chooses tilings for the tensor-core kernels.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <utility>

#include "conv/plan.hpp"
#include "conv/tiles.cuh"

namespace volute::cuda::conv {
namespace {

constexpr int most_warps = 8;

// How many groups to bundle: what wastes the least of the matrices, and then what allows the widest accesses.
int bundle_size(const Tiles& tiling) {
  const Filter& filter = tiling.filter;
  const auto cost = [&](int size) {
    const auto accesses = [&](int width) { return 1.0 * width / std::gcd(width * size, 16 / filter.element_bytes); };
    const int products =
        divide_up(size * filter.source_width, tiling.chunk()) * divide_up(size * filter.target_width, 8);
    return 1.0 * products * filter.taps() / size + accesses(filter.source_width) + accesses(filter.target_width);
  };
  int best = 1;
  for (int size = 2; size <= std::min(filter.groups, 8); ++size) best = cost(size) < cost(best) ? size : best;
  return best;
}

Side side_of(const Filter& filter, int width, int bundled, const LoopCost& loop) {
  Side side{.channels = filter.groups * width, .width = bundled * width, .part = 0, .vector = 0, .relayed = loop.bytes};
  side.vector = std::gcd(std::gcd(side.width, side.channels), 16 / filter.element_bytes);
  while (side.vector > 2 && side.vector * loop.registers > 32) side.vector /= 2;
  return side;
}

// The ways to cut a bundle's channels into even parts.
std::vector<int> parts_of(int width) {
  std::vector<int> parts;
  for (int part = std::min(align(width, 8), 256); part > 0 && parts.size() < 6; part -= 8) {
    if (align(width, part) <= align(width, 8) * 9 / 8 && part == align(divide_up(width, divide_up(width, part)), 8))
      parts.push_back(part);
  }
  return parts;
}

int loop_registers(const Problem& problem, const Tiles& tiling) {
  return problem.source_loop.registers * tiling.source.vector + problem.target_loop.registers * tiling.target.vector;
}

int registers(const Problem& problem, const Tiles& tiling) {
  const int operands = problem.filter.element_bytes == 4 ? 2 : 1;
  return 48 + 4 * tiling.tall * tiling.wide + operands * (tiling.tall + 4 * tiling.wide) +
         loop_registers(problem, tiling);
}

int grid_rows(const Problem& problem, const Tiles& tiling, int resident) {
  const int count = tiling.count(problem.geometry);
  return divide_up(count, divide_up(count, std::max(resident * problem.gpu.multiprocessors / tiling.columns(), 1)));
}

int turns(const Tiles& tiling) { return tiling.filter.gradient != 0 ? tiling.warps / tiling.units() : 1; }

// What one tile asks of each part of a multiprocessor, in cycles.
struct Demand {
  double issue = 0;
  double shared = 0;
  double tensor = 0;
  double cache = 0;

  void move(const Tiles& tiling, const Side& side, int positions, const LoopCost& loop, int bytes) {
    const int columns = tiling.bundles * side.vectors();
    const double rounds = divide_up(positions, tiling.threads() / columns);
    const int run = columns * side.vector * tiling.filter.element_bytes;
    const int fetched = columns * side.vector >= side.channels ? run : align(run, 32) + (run % 32 == 0 ? 8 : 24);
    issue += rounds * tiling.warps * (24 + (loop.bytes != 0 ? 20 : 0) + side.vector * loop.instructions) / 4;
    shared += 1.0 * positions * columns * side.vector * (2 * loop.bytes + 2 * tiling.filter.element_bytes) / 128;
    cache += 1.0 * positions * fetched * bytes / tiling.filter.element_bytes / cache_rate;
  }

  void multiply(const Tiles& tiling) {
    const bool split = tiling.filter.element_bytes == 4;
    const int cells = 32 / tiling.filter.element_bytes * turns(tiling);
    const double steps = tiling.filter.gradient != 0
                             ? 1.0 * align(tiling.warps, 4) * divide_up(tiling.volume(), cells)
                             : 1.0 * align(tiling.units(), tiling.warps) * tiling.matrices() / tiling.phases();
    const int products = tiling.tall * tiling.wide;
    const int loads = 4 * tiling.tall + 2 * tiling.wide;
    tensor += steps * products * (split ? 3 : 1) * 1.6;
    shared += steps * (loads + 1);
    issue += steps * (6 + 2 * tiling.tall + tiling.wide + (split ? 7 * products + 2 * loads : products)) / 4;
    if (tiling.filter.gradient == 0) issue += tiling.units() * (30 + 12 * tiling.tall + 8 * products) / 4.0;
    issue += tiling.warps * 100 / 4.0;
  }
};

double cycles(const Problem& problem, const Tiles& tiling) {
  Demand tile;
  tile.move(tiling, tiling.source, tiling.source_positions(), problem.source_loop, problem.source_bytes());
  tile.move(tiling, tiling.target, tiling.target_positions(), problem.target_loop, problem.target_bytes());
  tile.multiply(tiling);
  // Weights that do not stay in the first-level cache come again for each tile.
  const double weights = 4.0 * tiling.packed_words() / tiling.columns();
  if (tiling.resident * (tiling.shared_bytes() + weights) > problem.gpu.shared_bytes)
    tile.cache += weights / cache_rate;

  const int rows = grid_rows(problem, tiling, tiling.resident);
  const double blocks = divide_up(rows * tiling.columns(), problem.gpu.multiprocessors);
  const double rounds = divide_up(tiling.count(problem.geometry), rows);
  const double busy = overlapped(tile.issue, tile.shared, tile.tensor, tile.cache);
  // A block does one thing at a time, and its few warps hide little.
  const double alone = std::max(memory_latency + tile.cache, (tile.issue + busy) * 8 / std::max(tiling.warps, 4));
  const double waits = std::ceil(blocks / tiling.resident) * (rounds * alone + memory_latency);
  const double sums = tiling.filter.gradient * 8.0 * rows * turns(tiling) * tiling.filter.weights();
  return overlapped(blocks * rounds * busy, waits, problem.memory_cycles()) +
         sums / memory_rate / problem.gpu.multiprocessors;
}

// Fits the warps' sums to the block's channels. It fails if they cannot hold a weight gradient's.
bool choose_units(const Problem& problem, Tiles& tiling) {
  const bool gradient = tiling.filter.gradient != 0;
  Tiles trial = tiling;
  double best = HUGE_VAL;
  for (trial.wide = 1; trial.wide <= 6; ++trial.wide) {
    if (tiling.target.part % (8 * trial.wide) != 0) continue;
    for (int option = 1; option <= (gradient ? most_warps : 4); ++option) {
      trial.tall = gradient ? divide_up(trial.matrices(), option) : option;
      if (gradient && trial.units() > most_warps) continue;
      trial.warps = gradient ? most_warps / trial.units() * trial.units() : most_warps;
      if (registers(problem, trial) > std::min(2048 / (most_warps * trial.resident), 255)) continue;
      Demand demand;
      demand.multiply(trial);
      const double cost =
          overlapped(demand.issue, demand.shared, demand.tensor) + 8.0 * turns(trial) * trial.tall * trial.wide;
      if (cost >= best) continue;
      best = cost;
      tiling = trial;
    }
  }
  return best != HUGE_VAL;
}

// For each rough number of cells, the tile that loads the fewest sources over the whole image.
std::vector<std::array<int, 3>> tile_shapes(const Problem& problem, Tiles tiling) {
  const auto lengths = [&](int axis) {
    std::vector<int> all;
    for (const int length : {1, 2, 4, 7, 8, 14, 16, 28, 32, 56, 64, 112, 128, 256, 512}) {
      all.push_back(length);
      if (length >= problem.filter.axes[axis].cells(problem.geometry.target.sizes[axis])) break;
    }
    return all;
  };
  constexpr int classes = 10;
  std::vector<std::array<int, 3>> shapes(classes);
  std::vector<double> costs(classes, HUGE_VAL);
  const std::array options{lengths(0), lengths(1), lengths(2)};
  for (const int depth : options[0]) {
    for (const int height : options[1]) {
      for (const int width : options[2]) {
        const auto size = static_cast<int>(std::bit_width(depth * height * width - 1U));
        const std::array shape{depth, height, width};
        std::ranges::copy(shape, tiling.cells);
        if (size >= classes || 1.0 * tiling.span(0) * tiling.span(1) * tiling.row_length() > 8192) continue;
        const double cost = 1.0 * tiling.count(problem.geometry) *
                            (tiling.source_positions() + 2 * align(tiling.volume(), 16) - width / 64.0);
        if (cost < std::exchange(costs[size], std::min(cost, costs[size]))) shapes[size] = shape;
      }
    }
  }
  std::erase(shapes, std::array{0, 0, 0});
  if (shapes.size() > 5) shapes.erase(shapes.begin(), shapes.end() - 5);
  return shapes;
}

void consider_tiles(Shortlist<Tiles>& shortlist, const Problem& problem, Tiles tiling) {
  for (tiling.resident = 1; tiling.resident <= 3; ++tiling.resident) {
    const auto fits = [&] {
      return (tiling.shared_bytes() + 1024) * tiling.resident <= problem.gpu.shared_bytes + 1024;
    };
    tiling.tall = 1;
    if (!fits() || !choose_units(problem, tiling) || !fits()) return;
    if (tiling.bundles * std::max(tiling.source.vectors(), tiling.target.vectors()) > tiling.threads()) return;
    const int kind = static_cast<int>(std::bit_width(tiling.volume() - 1U)) * 4 + tiling.resident;
    shortlist.consider(tiling, kind, cycles(problem, tiling));
  }
}

Plan plan_of(const Problem& problem, const Tiles& tiling) {
  return {.name = fmt::format("tiles {} {}x{}x{} r{}", fmt::join(tiling.cells, "x"), tiling.bundles, tiling.source.part,
                              tiling.target.part, tiling.resident),
          .family = "grouped",
          .layout = "tiles.cuh",
          .type = "Tiles",
          .tiling = ints_of(tiling),
          .threads = tiling.threads(),
          .lanes = tiling.target.vector,
          .shared_bytes = tiling.shared_bytes(),
          .columns = tiling.columns(),
          .partials = turns(tiling),
          .packed_words = tiling.packed_words(),
          .spread = [=](Geometry& /*geometry*/, int resident) { return grid_rows(problem, tiling, resident); }};
}

}  // namespace

std::vector<Plan> grouped_plans(const Problem& problem) {
  const Filter& filter = problem.filter;
  Tiles tiling{};
  tiling.filter = filter;
  const int bundled = bundle_size(tiling);
  tiling.source = side_of(filter, filter.source_width, bundled, problem.source_loop);
  tiling.target = side_of(filter, filter.target_width, bundled, problem.target_loop);
  const std::vector<int> source_parts =
      filter.gradient != 0 ? parts_of(tiling.source.width) : std::vector{align(tiling.source.width, tiling.chunk())};
  // The kernel lists all chunks and phases while it is compiled.
  const double phases = 1.0 * filter.axes[0].targets() * filter.axes[1].targets() * filter.axes[2].targets();
  if (phases > 64 || (phases + source_parts[0] / 4.0) * filter.taps() > 4096) return {};

  Shortlist<Tiles> shortlist;
  const int bundles = divide_up(filter.groups, bundled);
  for (const std::array<int, 3>& shape : tile_shapes(problem, tiling)) {
    std::ranges::copy(shape, tiling.cells);
    for (const int source_part : source_parts) {
      for (const int target_part : parts_of(tiling.target.width)) {
        tiling.source.part = source_part;
        tiling.target.part = target_part;
        const int most = tiling.source.parts() * tiling.target.parts() == 1 ? std::min(bundles, 16) : 1;
        for (tiling.bundles = 1; tiling.bundles <= most; ++tiling.bundles) {
          const bool even = align(bundles, tiling.bundles) <= bundles * 8 / 7;
          if (even) consider_tiles(shortlist, problem, tiling);
        }
      }
    }
  }
  return shortlist.plans([&](const Tiles& chosen) { return plan_of(problem, chosen); });
}

}  // namespace volute::cuda::conv
