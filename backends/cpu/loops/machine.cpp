#include "loops/routine.hpp"

#include <bit>

#include "simd/prefetcher.hpp"

namespace volute::cpu {
namespace {

// Asks for the tile after next.
void prefetch(const View& view, Extent extent, int64_t size) {
  if (view.column != 1) return;
  if (view.row == extent.columns) extent = {1, extent.count()};
  if (extent.rows == 1 && extent.columns > tile_size) return;  // The processor follows a long line by itself.
  const bool goes_down = extent.rows > 1 || (view.row > extent.columns && view.row <= 4096);
  const char* row = static_cast<const char*>(view.base) +
                    (view.offset + (goes_down ? 2 * extent.rows * view.row : 2 * tile_size)) * size;
  for (int64_t r = 0; r < extent.rows; ++r) prefetch_lines(row + r * view.row * size, extent.columns * size);
}

}  // namespace

Machine::Machine(const Routine& routine, const vl_scalar* scalars)
    : routine_(routine),
      scalars_(scalars),
      memory_(routine.register_bytes + routine.value_count * int64_t{sizeof(void*)}),
      values_(reinterpret_cast<const void**>(memory_.as<std::byte>() + routine.register_bytes)) {}

void Machine::run_native(const Action& action, const View* views, Extent extent) const {
  Span spans[most_ports];
  Span* span = spans;
  for (const auto& [port, value, bytes] : action.arrays) {
    *span++ = port < 0 ? Span{values_[value], extent.columns * bytes}
                       : Span{static_cast<std::byte*>(views[port].base) + views[port].offset * bytes,
                              views[port].row * bytes};
  }
  action.loop.get()(spans, extent.rows, extent.columns);
}

void Machine::run(const View* views, Extent extent) {
  using Kind = Action::Kind;
  const bool covered =
      extent.columns == held_.columns ? extent.rows <= held_.rows : extent.rows == 1 && extent.columns < held_.columns;
  Ports changed = stale_;
  for (Ports rest = routine_.repeating; rest != 0; rest &= rest - 1) {
    const int port = std::countr_zero(rest);
    if (!covered || offsets_[port] != views[port].offset) changed |= Ports{1} << port;
    offsets_[port] = views[port].offset;
  }
  stale_ = 0;
  if (!covered || changed != 0) held_ = extent;

  const int64_t count = round_up(extent.count(), step_group);
  // The tile in the tensor itself, if steps can work on it there.
  const auto in_place = [&](const Action& action) -> void* {
    const View& view = views[action.port];
    const bool dense = view.column == 1 && (view.row == extent.columns || extent.rows == 1) && count == extent.count();
    return dense ? static_cast<std::byte*>(view.base) + view.offset * action.bytes : nullptr;
  };
  for (const Action& action : routine_.actions) {
    if (action.lasts && covered && (action.depends & changed) == 0) continue;
    void* const direct = action.direct ? in_place(action) : nullptr;
    void* out = memory_.as<std::byte>() + action.place;
    switch (action.kind) {
      case Kind::compute:
        if (direct != nullptr) out = direct;
        action.step(out, values_[action.operands[0]], values_[action.operands[1]], values_[action.operands[2]], count);
        break;
      case Kind::load:
        if (direct != nullptr) {
          out = direct;
        } else {
          action.mover.load(views[action.port], extent, out, extent.columns);
        }
        break;
      case Kind::index:
        for (int64_t r = 0; r < extent.rows; ++r) {
          const View view = views[action.port];
          int64_t* row = static_cast<int64_t*>(out) + r * extent.columns;
          for (int64_t c = 0; c < extent.columns; ++c) row[c] = view.offset + r * view.row + c * view.column;
        }
        break;
      case Kind::scalar:
      case Kind::constant:
        action.step(out, action.kind == Kind::scalar ? scalars_ + action.immediate.i : &action.immediate, nullptr,
                    nullptr, count);
        break;
      case Kind::reserve:
        break;
      case Kind::native:
        run_native(action, views, extent);
        continue;
      case Kind::prefetch:
        prefetch(views[action.port], extent, action.bytes);
        continue;
      case Kind::store:
        if (direct != values_[action.value]) {
          action.mover.store(values_[action.value], extent.columns, extent, views[action.port]);
        }
        continue;
    }
    values_[action.value] = out;
  }
}

}  // namespace volute::cpu
