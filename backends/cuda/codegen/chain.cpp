#include "codegen/chain.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace volute::cuda {
namespace {

using backend::Alignment;

// The sizes of an op's dense tensor. A matrix's channels are whichever axis is innermost in memory.
struct Extent {
  int64_t channels;
  int64_t pixels;

  explicit Extent(const vl_tensor& tensor)
      : channels(tensor.shape[tensor.rank - (tensor.rank == 3 && tensor.strides[2] != 1 ? 2 : 1)]),
        pixels(backend::element_count(tensor) / tensor.shape[0] / channels) {}

  [[nodiscard]] Alignment of(const vl_tensor& tensor) const { return backend::alignment_of(tensor, pixels, channels); }
};

bool lines_up(const vl_op& loop, const vl_tensor& whole) {
  const Extent extent(whole);
  return std::ranges::all_of(tensors_of(loop), [&](const vl_tensor& tensor) {
    const Alignment alignment = extent.of(tensor);
    return alignment != Alignment::other && (tensor.aligned != 0 || tensor.slot == VL_NO_SLOT ||
                                             alignment == Alignment::uniform || alignment == Alignment::per_sample);
  });
}

bool writes_elements_and_channels(const vl_op& loop, const vl_tensor& whole) {
  const Extent extent(whole);
  const std::uint32_t axes = loop.program.reduce_axes;
  const auto fits = [&](const vl_tensor& output) {
    const bool per_row = loop.kind == VL_REDUCE && !backend::varies_along(output, axes);
    return extent.of(output) == (per_row ? Alignment::per_channel : Alignment::per_element);
  };
  const auto needs_place = [](const vl_instruction& instruction) { return instruction.opcode == VL_ARGMAX; };
  return backend::pass_count(loop) == 1 && std::ranges::all_of(backend::outputs(loop), fits) &&
         std::ranges::none_of(backend::instructions(loop), needs_place) &&
         (loop.kind == VL_MAP || (partial_size(loop) != 0 && partial_size(loop) <= 48 &&
                                  count_along(loop.outputs[0], ~axes) == extent.channels &&
                                  !std::ranges::all_of(backend::outputs(loop), [&](const vl_tensor& output) {
                                    return backend::varies_along(output, axes);
                                  })));
}

}  // namespace

bool Chain::accepts(const vl_task& task) {
  const vl_op& op = task.ops[0];
  for (int i = 0; i < 2; ++i) {
    if (task.before[i] != nullptr && !lines_up(*task.before[i], op.inputs[i])) return false;
  }
  return task.after == nullptr ||
         (lines_up(*task.after, op.outputs[0]) && writes_elements_and_channels(*task.after, op.outputs[0]));
}

Chain::Chain(Gpu& gpu, const vl_task& task) {
  const vl_op& op = task.ops[0];
  // Where there is no loop, one that only loads the tensor stands in.
  const auto add = [&](const char* name, const vl_op* loop, const vl_tensor& tensor, bool is_output) {
    const vl_instruction load{.opcode = VL_LOAD, .dtype = tensor.dtype, .operands = {}, .immediate = {.i = 0}};
    vl_op plain{};
    plain.inputs = &tensor;
    plain.input_count = 1;
    plain.program.instructions = &load;
    plain.program.length = 1;
    const vl_op& used = loop != nullptr ? *loop : plain;
    const std::size_t first_slot = operands_.slots.size();
    add_loop(name, used, tensor, is_output ? 0 : used.input_count, loop == nullptr);
    if (is_output) operands_.slots[first_slot] = tensor.slot;
  };
  add("Before0", task.before[0], op.inputs[0], false);
  const int second = std::min(1, op.input_count - 1);
  add("Before1", task.before[second], op.inputs[second], false);
  add("After", task.after, op.outputs[0], true);
  code_ = fmt::format(
      "{}#include \"device/chain.cuh\"\n{}"
      "using Input0 = ChainInput<Before0>;\nusing Input1 = ChainInput<Before1>;\nusing Output = ChainOutput<After>;\n",
      operands_.declaration(), code_);
  if (task.after == nullptr || task.after->kind != VL_REDUCE) return;
  merger_.emplace(gpu, *task.after);
  partial_size_ = static_cast<int>(partial_size(*task.after));
}

// `given` is the number of the loop's tensor that the op itself reads or writes.
void Chain::add_loop(const char* name, const vl_op& loop, const vl_tensor& tensor, int given, bool plain) {
  const Extent extent(tensor);
  std::vector<bool> varying;
  std::string alignments;
  int64_t channels = 0;  // Left out of the code unless it is needed, so that more layers share a kernel.
  for (const vl_tensor& operand : tensors_of(loop)) {
    const Alignment alignment = plain ? Alignment::per_element : extent.of(operand);
    constexpr int given_alignment = 5;
    static_assert(static_cast<int>(Alignment::other) == given_alignment, "device/chain.cuh mirrors the others");
    alignments += fmt::format("{}, ", std::ssize(varying) == given ? given_alignment : static_cast<int>(alignment));
    varying.push_back(alignment != Alignment::uniform && alignment != Alignment::per_channel);
    if (alignment == Alignment::per_sample_channel) channels = extent.channels;
  }
  code_ += generate(loop, fmt::format("{}Program", name), varying);
  code_ += fmt::format(
      "struct {0} : {0}Program {{\nusing Element = {1};\n"
      "static constexpr int first_tensor = {2}, first_scalar = {3}, tensor_count = {4}, channels = {5};\n"
      "static constexpr bool plain = {6}, stores = {7}, reduces = Partial0::reduces;\n"
      "static constexpr Alignment alignment(int k) {{\nconstexpr int all[] = {{{8}}};\nreturn "
      "Alignment(all[k]);\n}}\n}};\n",
      name, type_name(tensor.dtype), operands_.slots.size(), operands_.scalars.size(), varying.size(), channels, plain,
      tensor.slot != VL_NO_SLOT, alignments);
  operands_.add(loop);
}

std::size_t Chain::partial_bytes(int64_t rows) const { return merger_ ? merger_->bytes(rows) : 0; }

void Chain::finish(Queue& queue, const vl_launch& launch, const void* partials, int64_t rows) const {
  if (merger_) merger_->enqueue(queue, launch, partials, rows);
}

}  // namespace volute::cuda
