// Chooses tiles for Hopper's product kernel, and launches it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "codegen/chain.hpp"
#include "conv/plan.hpp"
#include "families.hpp"
#include "gemm/problem.hpp"

namespace volute::cuda {
namespace gemm {
namespace {

constexpr int total_threads = 256;

class Product final : public Kernel {
 public:
  Product(Gpu& gpu, const vl_task& task, const Problem& problem) : chain_(gpu, task), sizes_(problem.sizes) {
    const vl_op& op = task.ops[0];
    const Tiling& tiling = problem.tiling;
    Source source("gemm/gemm.cu");
    source.type("T", op.outputs[0].dtype).code(chain_.code());
    source.code(fmt::format("#include \"gemm/tiling.cuh\"\nconstexpr volute::cuda::gemm::Tiling tiling = {{{}}};",
                            fmt::join(conv::ints_of(tiling), ", ")));
    product_ = gpu.function(source, "product");
    if (tiling.biased != 0) bias_ = op.inputs[2].slot;

    grid_ = {.threads = tiling.threads(),
             .shared_bytes = std::max(tiling.shared_bytes(), chain_.scratch_bytes(tiling.threads(), chunk))};
    const int resident = gpu.resident_blocks(product_, grid_.threads, grid_.shared_bytes);
    const int64_t columns = ceil_div(sizes_.n, tiling.width);
    const int64_t tiles = ceil_div(sizes_.m, tiling.height());
    partial_rows_ = sizes_.block_rows =
        static_cast<int>(std::clamp<int64_t>(resident / columns / sizes_.splits, 1, tiles));
    grid_.blocks = {columns * sizes_.block_rows, sizes_.splits, 1};
    if (tiling.split != 0) {
      total_ = gpu.function(source, "total");
      // More threads share a chunk where the result is too small to fill the GPU.
      const int64_t spare = int64_t{gpu.properties().multiprocessors} * 1024 * chunk / (int64_t{sizes_.m} * sizes_.n);
      ways_ = static_cast<int>(
          std::bit_floor<std::uint64_t>(std::clamp<int64_t>(std::min<int64_t>(spare, sizes_.splits / 4), 1, 16)));
      const int64_t rows = ceil_div(sizes_.m, total_threads / tiling.out_chunks / ways_);
      partial_rows_ = chain_.reduces() ? std::min<int64_t>(rows, 128) : rows;
      total_grid_ = {{columns * partial_rows_},
                     total_threads,
                     std::max<int>(chain_.scratch_bytes(total_threads, chunk), total_threads * sizeof(float) * chunk)};
      sums_bytes_ = round_up(int64_t{sizeof(float)} * sizes_.splits * sizes_.m * sizes_.n, 256);
    }
    info.workspace_bytes = sums_bytes_ + chain_.partial_bytes(partial_rows_);
  }

  void enqueue(Queue& queue, const vl_launch& launch) const override {
    const Words operands = chain_.operands(launch);
    std::byte* sums = backend::address(launch.workspace);
    const std::array buffers{address(launch, bias_), sums, sums + sums_bytes_};
    queue.launch(product_, grid_, operands, sizes_, buffers);
    if (total_ != nullptr) queue.launch(total_, total_grid_, operands, sizes_, buffers, ways_);
    chain_.finish(queue, launch, sums + sums_bytes_, partial_rows_);
  }

 private:
  Chain chain_;
  Sizes sizes_;
  CUfunction product_ = nullptr;
  CUfunction total_ = nullptr;
  Grid grid_;
  Grid total_grid_;
  std::int32_t bias_ = VL_NO_SLOT;
  int ways_ = 1;
  int64_t partial_rows_ = 0;
  int64_t sums_bytes_ = 0;
};

struct Tile {
  int groups, slabs, width, stages, resident;
};

constexpr std::array<Tile, 7> tiles{{{1, 2, 128, 3, 2},
                                     {2, 1, 128, 3, 2},
                                     {1, 1, 128, 3, 3},
                                     {1, 2, 64, 3, 3},
                                     {1, 1, 64, 3, 4},
                                     {2, 2, 128, 4, 1},
                                     {1, 1, 64, 6, 2}}};

struct Choice {
  Problem problem;
  double cycles;
};

// A rough time for the busiest multiprocessor. A step is bound by the tensor cores, by the cache or by its latency.
Choice estimate(Problem problem, const Tile& tile, bool splits, int multiprocessors) {
  Tiling& tiling = problem.tiling;
  Sizes& sizes = problem.sizes;
  tiling.groups = tile.groups;
  tiling.slabs = tile.slabs;
  tiling.width = tile.width;
  tiling.stages = tile.stages;
  tiling.resident = tile.resident;
  tiling.out_chunks = std::min(tiling.out_chunks, tile.width / chunk);

  const int64_t count = ceil_div(sizes.m, tiling.height()) * ceil_div(sizes.n, tiling.width);
  const int64_t all_steps = ceil_div(sizes.k, step_depth);
  sizes.splits =
      splits ? static_cast<int>(std::max<int64_t>(std::min(multiprocessors * tile.resident / count, all_steps / 4), 1))
             : 1;
  tiling.split = sizes.splits > 1 ? 1 : 0;
  const auto blocks = static_cast<double>(ceil_div(count * sizes.splits, multiprocessors));
  const auto steps = static_cast<double>(ceil_div(all_steps, sizes.splits));
  const double area = tiling.height() * tiling.width;
  const double step = std::max(area / 56, (std::min(tiling.height(), sizes.m) + std::min(tiling.width, sizes.n)) * 2.5);
  const double latency =
      std::ceil(blocks / tile.resident) * (steps * (200 + 800. / (tile.stages - 1)) + area / 8 / tile.groups);
  const double second_kernel = tiling.split != 0 ? 3500 + blocks * area / 4 : 0;
  return {problem, conv::overlapped(blocks * (steps * step + area / 12), latency) + second_kernel};
}

}  // namespace
}  // namespace gemm

Candidates gemm_candidates(Gpu& gpu, const vl_task& task) {
  using namespace gemm;
  const std::optional<Problem> problem = gpu.properties().architecture == 90 ? Problem::of(task) : std::nullopt;
  if (!problem) return {};
  std::vector<Choice> choices;
  for (const Tile& tile : tiles) {
    if (tile.width > 64 && problem->sizes.n <= 64) continue;
    for (const bool splits : {false, true}) {
      const Choice choice = estimate(*problem, tile, splits, gpu.properties().multiprocessors);
      if (splits == (choice.problem.tiling.split != 0)) choices.push_back(choice);
    }
  }
  std::ranges::stable_sort(choices, {}, &Choice::cycles);
  Candidates result;
  for (const auto& [each, cycles] : choices) {
    if (result.size() == 5 || cycles > 2 * choices[0].cycles) break;
    const Tiling& tiling = each.tiling;
    const std::string name = fmt::format("gemm-{}x{}-w{}s{}k{}", tiling.height(), tiling.width, 4 * tiling.groups,
                                         tiling.stages, each.sizes.splits);
    result.push_back(candidate<Product>(name, gpu, task, each));
  }
  return result;
}

}  // namespace volute::cuda
