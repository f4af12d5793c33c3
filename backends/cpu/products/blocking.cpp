#include "products/blocking.hpp"

#include <volute/backend/task.hpp>

namespace volute::cpu {

RowProduct::RowProduct(const Sizes& sizes, int parts)
    : panels(sizes),
      sizes_(sizes),
      columns_(even_piece(panels.count, std::max<int64_t>(512 / panels.width, 1)) * panels.width),
      depth_(even_piece(std::max<int64_t>(sizes.k, 1), 512, step_group)),
      streams_weights_(sizes.k * sizes.n > 65536 || sizes.m <= 256) {
  // With small weights the blocks stay in the first cache. Large ones come from afar, and should meet many rows.
  const int64_t weights = sizes.k * sizes.n;
  const int64_t most_rows = weights > 65536 ? 144 : std::clamp<int64_t>(6144 / (depth_ + columns_) / 24 * 24, 24, 192);
  int64_t blocks = divide_up(sizes.m, most_rows);
  if (sizes.m >= parts * std::min<int64_t>(most_rows, 72) || panels.count < parts) {
    if (sizes.groups % parts != 0) blocks = round_up(blocks, parts);
  } else if (blocks * sizes.groups % parts != 0) {
    columns_ = divide_up(panels.count, round_up(divide_up(sizes.n, columns_), parts)) * panels.width;
  }
  rows_ = round_up(divide_up(sizes.m, blocks), row_group);
}

Partials::Partials(const vl_tensor& result, int64_t splits)
    : splits(splits), result_(result), count_(backend::element_count(result)), own_(result.dtype == VL_F32 ? 1 : 0) {}

std::size_t Partials::workspace_bytes() const { return (splits - own_) * round_up(count_, step_group) * sizeof(float); }

float* Partials::copy(const vl_launch& launch, int64_t split) const {
  if (split < own_) return backend::address<float>(launch.bindings[result_.slot]);
  return backend::address<float>(launch.workspace) + (split - own_) * round_up(count_, step_group);
}

void Partials::finish(const vl_launch& launch, const Team& team) const {
  if (splits == own_) return;
  const Step add = step_for(VL_ADD, VL_F32, VL_F32);
  const Store store = mover_for(result_.dtype).store;
  team.split(divide_up(count_, tile_size), [&](int /*part*/, Range tiles) {
    alignas(64) float sums[tile_size]{};
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      const Range range = piece(tile, tile_size, count_);
      std::copy_n(copy(launch, 0) + range.begin, range.size(), sums);
      for (int64_t split = 1; split < splits; ++split) {
        add(sums, sums, copy(launch, split) + range.begin, sums, round_up(range.size(), step_group));
      }
      store(sums, 0, {1, range.size()}, {backend::address(launch.bindings[result_.slot]), range.begin, 0, 1});
    }
  });
}

double merging_cycles(const vl_tensor& result) { return static_cast<double>(backend::element_count(result)) / 2; }

int64_t splits_for(int64_t elements, int64_t terms, int parts) {
  // Each copy should fit a core's cache, and have enough terms to outweigh adding it up.
  int64_t splits = std::clamp<int64_t>(std::min(terms / 256, parts * 160'000 / elements), 1, parts);
  while (parts % splits != 0) --splits;
  return splits;
}

SummedProduct::SummedProduct(const Sizes& sizes, const vl_tensor& result, const Team& team)
    : partials(result, splits_for(sizes.groups * sizes.m * sizes.n, sizes.k, team.size())), sizes_(sizes) {
  const int parts = team.size();
  if (partials.splits == parts) partials.splits *= std::clamp<int64_t>(sizes.k / 256 / parts, 1, team.parts() / parts);
  int64_t across = divide_up(sizes.n, 512);
  int64_t down = divide_up(sizes.m, 100'000 / divide_up(sizes.n, across));
  const auto is_even = [&] {
    const int64_t count = partials.splits * sizes.groups * across * down;
    return count * 16 >= round_up(count, parts) * 15;
  };
  for (int tries = 0; tries < 4 * parts && !is_even(); ++tries) ++(sizes.m / down >= sizes.n / across ? down : across);
  rows_ = round_up(divide_up(sizes.m, down), row_group);
  columns_ = round_up(divide_up(sizes.n, across), step_group);
}

Widened::Widened(const std::optional<vl_tensor>& tensor, const vl_launch& launch)
    : memory_(tensor ? backend::element_count(*tensor) + step_group : 0) {
  if (!tensor) return;
  const View from{backend::address(launch.bindings[tensor->slot]), 0, 0, 1};
  mover_for(tensor->dtype).load(from, {1, backend::element_count(*tensor)}, memory_.data(), 0);
  data_ = memory_.data();
}

}  // namespace volute::cpu
