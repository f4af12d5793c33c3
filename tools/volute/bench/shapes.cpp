#include "bench/shapes.hpp"

#include <fmt/format.h>
#include <volute/error.hpp>

#include <CLI/StringTools.hpp>
#include <algorithm>
#include <charconv>
#include <fstream>

namespace volute::cli {
namespace {

std::vector<std::string> cells_of(std::string line) {
  if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
  std::ranges::replace_if(line, [](char c) { return c == ';' || c == '\t'; }, ',');
  std::vector<std::string> cells = CLI::detail::split(line, ',');
  for (std::string& cell : cells) CLI::detail::remove_quotes(CLI::detail::trim(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

class Row {
 public:
  Row(const std::vector<std::string>& header, std::vector<std::string> cells)
      : header_(header), cells_(std::move(cells)) {}

  [[nodiscard]] const std::string& text(std::string_view column) const {
    const auto place = static_cast<std::size_t>(std::ranges::find(header_, column) - header_.begin());
    if (place == header_.size())
      throw Error(fmt::format("the header has no column {}; it is UTF-8, with commas between names", column));
    if (cells_.size() != header_.size())
      throw Error(fmt::format("{} cells for {} columns", cells_.size(), header_.size()));
    return cells_[place];
  }

  // It is printed as CSV, where a spreadsheet must not take it for a formula.
  [[nodiscard]] const std::string& label(std::string_view column) const {
    const std::string& cell = text(column);
    if (cell.find_first_of("=+-@") == 0 || cell.find_first_of("\"\r") != std::string::npos) {
      throw Error(fmt::format("{} starts with one of = + - @, or holds a quotation mark", column));
    }
    return cell;
  }

  // Such as 3 or 3x3.
  [[nodiscard]] Ints numbers(std::string_view column, int most = 3) const {
    Ints result;
    for (const std::string& part : CLI::detail::split(text(column), 'x')) {
      std::int32_t value = -1;
      const char* end = part.data() + part.size();
      if (std::from_chars(part.data(), end, value).ptr != end || value < 0 || result.size() == most) {
        throw Error(fmt::format("{} is \"{}\", not a whole number{}", column, text(column),
                                most > 1 ? " or a size such as 3x3" : ""));
      }
      result.push_back(value);
    }
    return result;
  }

  [[nodiscard]] std::int64_t number(std::string_view column) const { return numbers(column, 1)[0]; }

 private:
  const std::vector<std::string>& header_;
  std::vector<std::string> cells_;
};

ConvShape shape_of(const Row& row, bool gpu) {
  const std::int64_t groups = row.number("groups");
  if (groups == 0) throw Error("groups is 0");
  ConvShape shape{row.label("name"),
                  row.label("path"),
                  row.numbers("spatial"),
                  row.numbers("kernel"),
                  {row.numbers("stride"), row.numbers("padding"), row.numbers("dilation"), groups}};
  shape.input.insert(0, row.number("c_in"));
  shape.input.insert(0, row.number(gpu ? "n_gpu" : "n_cpu"));
  shape.weight.insert(0, row.number("c_in") / groups);
  shape.weight.insert(0, row.number("c_out"));
  return shape;
}

}  // namespace

std::vector<ConvShape> read_shapes(const std::string& file, bool gpu) {
  std::ifstream in(file);
  if (!in) throw Error(fmt::format("cannot read {}", file));
  std::vector<std::string> header;
  std::vector<ConvShape> shapes;
  int number = 0;
  for (std::string line; std::getline(in, line);) try {
      ++number;
      std::vector<std::string> cells = cells_of(line);
      if (header.empty()) {
        for (const std::string& cell : cells) header.push_back(CLI::detail::to_lower(cell));
      } else if (!cells.empty()) {
        shapes.push_back(shape_of({header, std::move(cells)}, gpu));
      }
    } catch (const Error& error) {
      throw Error(fmt::format("{}, line {}: {}", file, number, error.what()));
    }
  if (shapes.empty()) throw Error(fmt::format("{} has no shapes under its header", file));
  return shapes;
}

}  // namespace volute::cli
