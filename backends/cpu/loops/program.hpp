// A map or reduce, cut into routines: one for each pass over the elements, and others for what each row computes once.
#pragma once

#include <array>
#include <vector>

#include "loops/routine.hpp"
#include "simd/totals.hpp"

namespace volute::cpu {

using Views = std::array<View, most_ports>;

/// Its ports are the op's inputs, then its outputs, then the values that are carried from pass to pass.
class Program {
 public:
  struct Reduction {
    vl_opcode opcode;
    vl_dtype working;  ///< Of the operand.
    int operand;
    int tally;  ///< Which totals it reads. A mean shares those of a variance.
    int port;
    Accumulate accumulate;  ///< Null if the totals are another's.
  };

  struct Pass {
    Routine rows;  ///< Runs first, and leaves results of the earlier passes in carried ports.
    Routine elements;
    std::vector<Reduction> reductions;
  };

  /// Throws Unsupported if there would be too many ports. Tiles' rows lie along `column_axis`.
  Program(const vl_op& op, Direction direction, int column_axis);

  /// Points the views of the op's own ports at their first elements, with strides along two axes.
  void bind(Views& views, const vl_launch& launch, int row_axis, int column_axis) const;
  /// Points the carried ports into memory for `rows` values of each.
  void bind_carried(Views& views, const Scratch& memory, int64_t rows, int64_t row, int64_t column) const;
  [[nodiscard]] int64_t carried_bytes(int64_t rows) const { return (port_count - std::ssize(tensors)) * rows * 8; }
  [[nodiscard]] Ports carried() const { return ~Ports{0} << tensors.size(); }
  /// The most elements in a tile of any pass.
  [[nodiscard]] int64_t capacity() const;
  [[nodiscard]] double cycles() const;

  std::vector<vl_tensor> tensors;
  std::vector<Pass> passes;
  Routine ending;  ///< Stores the outputs that have a value for each row.
  int tally_count = 0;
  int port_count = 0;
  int first_scalar = 0;
};

/// Whether a reduce can be cut without running out of ports.
bool fits_ports(const vl_op& op);

/// The totals of a program's reductions over some rows, apart for each of `parts` shares of the elements.
class Tallies {
 public:
  Tallies(const Program& program, int64_t rows, int parts);

  /// Adds the tile that the machine has just run. `seen` values came before it for each row from `row` on.
  void add(const Program::Pass& pass, const Machine& machine, int part, int64_t row, Extent extent, int64_t seen) const;
  /// How many values a part has had for each row. Callers keep these up.
  [[nodiscard]] int64_t* counts(int part) const { return memory_.as<int64_t>() + part * part_size_; }
  /// Merges the parts, and writes the results for `rows` to the start of their carried ports.
  void finish(const Program::Pass& pass, Range rows, const Views& views) const;

 private:
  [[nodiscard]] Totals totals(int part, int tally) const;
  template <class T>
  T merged(const Program::Reduction& reduction, int64_t row) const;

  int64_t rows_;
  int parts_;
  int64_t part_size_;
  Scratch memory_;
};

}  // namespace volute::cpu
