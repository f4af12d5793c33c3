#include "loops/chain.hpp"

#include <volute/backend/task.hpp>

#include "loops/nest.hpp"

namespace volute::cpu {
namespace {

using backend::Alignment;

enum Axis : std::uint8_t { sample_axis, pixel_axis, channel_axis };

// The tensor as [batch, pixels, channels].
std::optional<vl_tensor> lined_up(vl_tensor tensor, Dense dense) {
  const Alignment alignment = backend::alignment_of(tensor, dense.pixels, dense.channels);
  const auto with = [&](int64_t sample, int64_t pixel, int64_t channel) {
    return vl_tensor{tensor.dtype, 3, {dense.batch, dense.pixels, dense.channels}, {sample, pixel, channel},
                     tensor.slot,  0};
  };
  switch (alignment) {
    case Alignment::uniform:
      return with(0, 0, 0);
    case Alignment::per_channel:
      return with(0, 0, 1);
    case Alignment::per_sample:
      return with(1, 0, 0);
    case Alignment::per_sample_channel:
      return with(dense.channels, 0, 1);
    case Alignment::per_element:
      return with(dense.pixels * dense.channels, dense.channels, 1);
    default:
      return std::nullopt;
  }
}

bool sums_by_channel(const vl_op& loop, Dense dense) {
  vl_tensor results = loop.outputs[0];
  for (int64_t axis = results.rank - 1, stride = 1; axis >= 0; --axis) {
    const bool reduced = (loop.program.reduce_axes >> axis & 1U) != 0;
    results.strides[axis] = reduced ? 0 : stride;
    if (!reduced) stride *= results.shape[axis];
  }
  return backend::alignment_of(results, dense.pixels, dense.channels) == Alignment::per_channel;
}

}  // namespace

bool can_chain(const vl_op& loop, Dense dense) {
  const auto fits = [&](const vl_tensor& tensor) { return lined_up(tensor, dense).has_value(); };
  // Blocks come in any order, which argmax cannot follow.
  const auto is_argmax = [](const vl_instruction& instruction) { return instruction.opcode == VL_ARGMAX; };
  return loop.input_count + loop.output_count <= 32 && std::ranges::all_of(backend::inputs(loop), fits) &&
         std::ranges::all_of(backend::outputs(loop), fits) &&
         (loop.kind == VL_MAP || (sums_by_channel(loop, dense) && backend::pass_count(loop) == 1 &&
                                  std::ranges::none_of(backend::instructions(loop), is_argmax)));
}

Link::Link(const vl_tensor& tensor, const vl_op* loop, Dense dense, bool is_result)
    : tensor_(tensor), dense_(dense), mover_(mover_for(tensor.dtype)) {
  if (loop == nullptr) return;
  std::vector<vl_tensor> tensors;
  for (const auto& side : {backend::inputs(*loop), backend::outputs(*loop)}) {
    for (const vl_tensor& each : side) {
      const vl_tensor& lined = tensors.emplace_back(lined_up(each, dense).value());
      by_sample_ |= lined.strides[sample_axis] != lined.strides[pixel_axis] * dense.pixels;
    }
  }
  inner_port_ = is_result ? 0 : loop->input_count;
  tensors[inner_port_].dtype = VL_F32;
  vl_op op = *loop;
  op.inputs = tensors.data();
  op.outputs = tensors.data() + op.input_count;
  if (op.kind == VL_REDUCE) op.program.reduce_axes = 1U << sample_axis | 1U << pixel_axis;
  program_.emplace(op, Direction::down_columns, channel_axis);
}

double Link::cycles() const {
  return static_cast<double>(dense_.batch * dense_.pixels * dense_.channels) * (program_ ? program_->cycles() : 0.25);
}

double Link::merging_cycles() const {
  return program_ ? 20. * program_->tally_count * static_cast<double>(dense_.channels) : 0;
}

float* Link::plain(const vl_launch& launch) const {
  return is_plain() ? backend::address<float>(launch.bindings[tensor_.slot]) : nullptr;
}

Results::Results(const Link& link, const vl_launch& launch, const Team& team) : link_(link), launch_(launch) {
  if (link.program_ && link.program_->tally_count > 0) tallies_.emplace(*link.program_, link.channels(), team.parts());
}

void Results::finish() const {
  if (!tallies_ || !link_.program_) return;
  const Program& program = *link_.program_;
  const Scratch carried(program.carried_bytes(tile_size));
  Machine machine(program.ending, launch_.scalars + program.first_scalar);
  Views views;
  program.bind(views, launch_, -1, channel_axis);
  program.bind_carried(views, carried, tile_size, 0, 1);
  for (int64_t i = 0; i * tile_size < link_.channels(); ++i) {
    const Range channels = piece(i, tile_size, link_.channels());
    for (std::size_t port = 0; port < program.tensors.size(); ++port)
      views[port].offset = channels.begin * views[port].column;
    tallies_->finish(program.passes[0], channels, views);
    machine.forget(program.carried());
    machine.run(views.data(), {1, channels.size()});
  }
}

Cursor::Cursor(const Link& operand, const vl_launch& launch)
    : link_(operand),
      memory_(operand.tensor_.slot == VL_NO_SLOT ? nullptr : backend::address(launch.bindings[operand.tensor_.slot])) {
  if (!link_.program_) return;
  machine_.emplace(link_.program_->passes[0].elements, launch.scalars + link_.program_->first_scalar);
  link_.program_->bind(views_, launch, pixel_axis, channel_axis);
}

Cursor::Cursor(const Results& results, int part) : Cursor(results.link_, results.launch_) {
  tallies_ = results.tallies_ ? &*results.tallies_ : nullptr;
  part_ = part;
}

View Cursor::stored(const Block& block) const {
  return {memory_, block.pixel * link_.channels() + block.channels.begin, block.step * link_.channels(), 1};
}

void Cursor::read(const Block& block, float* to, int64_t stride) {
  if (machine_) return run_loop(block, to, stride);
  link_.mover_.load(stored(block), {block.count, block.channels.size()}, to, stride);
}

void Cursor::write(const Block& block, const float* from, int64_t stride) {
  if (machine_) run_loop(block, const_cast<float*>(from), stride);
  if (memory_ != nullptr) link_.mover_.store(from, stride, {block.count, block.channels.size()}, stored(block));
}

void Cursor::foresee(const Block& block, Prefetcher& prefetcher) const {
  const Dense dense = link_.dense_;
  if (dense.batch * dense.pixels * dense.channels <= cached_elements) return;
  const auto add = [&](const void* base, vl_dtype dtype) {
    const View view = stored(block);
    const auto size = static_cast<int64_t>(backend::size_of(dtype));
    if (base != nullptr)
      prefetcher.add(static_cast<const char*>(base) + view.offset * size, block.count, block.channels.size() * size,
                     view.row * size);
  };
  add(memory_, link_.tensor_.dtype);
  for (int port = 0; link_.program_ && port < std::ssize(link_.program_->tensors); ++port) {
    const vl_tensor& tensor = link_.program_->tensors[port];
    if (port != link_.inner_port_ && tensor.strides[pixel_axis] != 0) add(views_[port].base, tensor.dtype);
  }
}

void Cursor::run_loop(const Block& block, float* inner, int64_t stride) {
  const Program& program = link_.program_.value();
  Machine& machine = machine_.value();
  const int64_t pixels = link_.dense_.pixels;
  const int64_t columns = tile_columns(block.channels.size(), tile_size);
  const int64_t most_rows = std::min<int64_t>(tile_rows(columns, program.passes[0].elements.capacity), 128);
  int64_t* const counts = tallies_ != nullptr ? tallies_->counts(part_) : nullptr;
  for (int64_t channel = block.channels.begin; channel < block.channels.end; channel += columns) {
    for (int64_t row = 0; row < block.count;) {
      const int64_t pixel = block.pixel + row * block.step;
      const int64_t sample = link_.by_sample_ ? pixel / pixels : 0;
      Extent extent{std::min(most_rows, block.count - row), std::min(columns, block.channels.end - channel)};
      if (link_.by_sample_) extent.rows = std::min(extent.rows, divide_up((sample + 1) * pixels - pixel, block.step));
      for (std::size_t port = 0; port < program.tensors.size(); ++port) {
        const int64_t* strides = program.tensors[port].strides;
        views_[port].offset = sample * strides[sample_axis] + (pixel - sample * pixels) * strides[pixel_axis] +
                              channel * strides[channel_axis];
        views_[port].row = block.step * strides[pixel_axis];
      }
      views_[link_.inner_port_] = {inner, row * stride + channel - block.channels.begin, stride, 1};
      machine.run(views_.data(), extent);
      if (counts != nullptr) tallies_->add(program.passes[0], machine, part_, channel, extent, counts[channel] + row);
      row += extent.rows;
    }
  }
  if (counts == nullptr) return;
  for (int64_t channel = block.channels.begin; channel < block.channels.end; ++channel) counts[channel] += block.count;
}

}  // namespace volute::cpu
