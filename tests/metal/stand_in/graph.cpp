// Graphs, their inputs, and their executables.
#include "graph.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

namespace stand_in {
namespace {

// MPSGraph commits when it likes.
constexpr int encodes_between_commits = 23;

struct GraphDevice : Instance<GraphDevice> {
  static constexpr const char* name = "MPSGraphDevice";
};

struct ShapedType : Instance<ShapedType> {
  static constexpr const char* name = "MPSGraphShapedType";
  api::MPSDataType type{};
  Sizes shape;
};

struct TensorData : Instance<TensorData> {
  static constexpr const char* name = "MPSGraphTensorData";
  Ref<NDArray> array;
};

struct Compilation : Instance<Compilation> {
  static constexpr const char* name = "MPSGraphCompilationDescriptor";
  bool gpu_only = false;
};

struct Executable : Instance<Executable> {
  static constexpr const char* name = "MPSGraphExecutable";
  Ref<Array> feeds;
  Ref<Array> targets;
};

// To the nearest number with so many binary digits, whose last is worth at least 2^least.
double rounded(double x, int digits, int least, double greatest) {
  if (!std::isfinite(x) || x == 0) return x;
  const int last = std::max(std::ilogb(x) + 1 - digits, least);
  const double result = std::ldexp(std::nearbyint(std::ldexp(x, -last)), last);
  return std::abs(result) > greatest ? std::copysign(INFINITY, x) : result;
}

double from_half(UInt bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

UInt to_half(double x) {
  const UInt sign = std::signbit(x) ? 0x8000 : 0;
  if (!std::isfinite(x)) return sign | (std::isnan(x) ? 0x7E00 : 0x7C00);
  const int exponent = x == 0 ? -14 : std::max(std::ilogb(x), -14);
  return sign | ((exponent + 14) * 1024 + static_cast<int>(std::ldexp(std::abs(x), 10 - exponent)));
}

Cells read(std::span<const std::byte> memory, api::MPSDataType type) {
  const std::size_t size = size_of(type);
  Cells cells(memory.size() / size);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    UInt bits = 0;
    std::memcpy(&bits, &memory[i * size], size);
    if (type == api::MPSDataTypeFloat16) {
      cells[i].real = from_half(bits);
    } else if (is_floating(type)) {
      cells[i].real = std::bit_cast<float>(static_cast<std::uint32_t>(bits << (32 - 8 * size)));
    } else {
      cells[i].integer = static_cast<Int>(bits);
    }
  }
  return is_floating(type) ? cells : fitted(cells, type);
}

void write(const Cells& cells, const NDArray& array) {
  const std::size_t size = size_of(array.type);
  std::byte* to = array.memory().data();
  for (const Cell cell : cells) {
    auto bits = std::bit_cast<UInt>(cell);
    if (array.type == api::MPSDataTypeFloat16) {
      bits = to_half(cell.real);
    } else if (is_floating(array.type)) {
      bits = std::bit_cast<std::uint32_t>(static_cast<float>(cell.real)) >> (32 - 8 * size);
    }
    std::memcpy(std::exchange(to, to + size), &bits, size);
  }
}

using Arrays = std::vector<std::pair<Tensor*, Ref<NDArray>>>;

const Cells& evaluate(const Tensor& tensor, std::map<const Tensor*, Cells>& known) {
  if (const auto found = known.find(&tensor); found != known.end()) return found->second;
  expect(tensor.compute != nullptr, "a placeholder is not fed");
  Operands operands;
  for (const Ref<Tensor>& input : tensor.inputs) operands.values.push_back(&evaluate(*input, known));
  return known[&tensor] = fitted(tensor.compute(operands), tensor.type);
}

void run(const Arrays& feeds, const Arrays& results) {
  std::map<const Tensor*, Cells> known;
  for (const auto& [tensor, array] : feeds) known[tensor] = read(array->memory(), array->type);
  for (const auto& [tensor, array] : results) write(evaluate(*tensor, known), *array);
}

Arrays paired(const Array& tensors, const Array& data) {
  expect(tensors.items.size() == data.items.size(), "the executable has another number of feeds or results");
  Arrays pairs;
  for (std::size_t i = 0; i < data.items.size(); ++i) {
    auto& tensor = as<Tensor>(tensors.items[i]);
    const Ref<NDArray> array = as<TensorData>(data.items[i]).array;
    expect(array->type == tensor.type && array->shape == tensor.shape, "data does not fit the tensor at its place");
    expect(!tensor.is_filter || array->offset == 0, "a convolution misreads weights that do not start their buffer");
    pairs.emplace_back(&tensor, array);
  }
  return pairs;
}

Id encode(Executable& executable, Commands& commands, Array& inputs, Array& outputs) {
  const Arrays feeds = paired(*executable.feeds, inputs);
  const Arrays results = paired(*executable.targets, outputs);
  for (const auto& result : results) {
    for (const Arrays* others : {&feeds, &results}) {
      for (const auto& other : *others) {
        expect(&other == &result || !overlap(result.second->memory(), other.second->memory()),
               "a result overlaps a feed or another result");
      }
    }
  }
  commands.encode([feeds, results, owner = Ref(executable)] { run(feeds, results); });
  static std::atomic<int> encodes = 0;
  if (++encodes % encodes_between_commits == 0) commands.commit_and_continue();
  return &outputs;
}

// An executable promises no order, so it takes the one that a careless caller least expects.
Array& reversed(const Array& array) {
  auto& result = autoreleased<Array>();
  result.items.assign(array.items.rbegin(), array.items.rend());
  return result;
}

Id compile(Graph& graph, Dictionary& feeds, Array& targets) {
  for (std::size_t i = 0; i < feeds.keys->items.size(); ++i) {
    const auto& tensor = as<Tensor>(feeds.keys->items[i]);
    const auto& type = as<ShapedType>(feeds.values->items[i]);
    expect(tensor.graph == &graph && tensor.compute == nullptr, "a feed is no placeholder of the graph");
    expect(tensor.type == type.type && tensor.shape == type.shape, "a feed's type is not its placeholder's");
  }
  for (Id target : targets.items) {
    expect(as<Tensor>(target).graph == &graph, "a target belongs to another graph");
    expect(as<Tensor>(target).compute != nullptr && std::count(targets.items.begin(), targets.items.end(), target) == 1,
           "a target is a feed, or is given twice");
  }
  auto& executable = autoreleased<Executable>();
  executable.feeds = reversed(*feeds.keys);
  executable.targets = reversed(targets);
  return &executable;
}

}  // namespace

Cells fitted(Cells cells, api::MPSDataType type) {
  const auto each = [&](const auto& fit) { std::ranges::for_each(cells, fit); };
  if (type == api::MPSDataTypeFloat32) each([](Cell& x) { x.real = static_cast<float>(x.real); });
  if (type == api::MPSDataTypeBFloat16) each([](Cell& x) { x.real = rounded(x.real, 8, -133, 0x1.FEp127); });
  if (type == api::MPSDataTypeFloat16) each([](Cell& x) { x.real = rounded(x.real, 11, -24, 65504); });
  if (type == api::MPSDataTypeInt32) each([](Cell& x) { x.integer = static_cast<std::int32_t>(x.integer); });
  if (type == api::MPSDataTypeUInt8) each([](Cell& x) { x.integer &= 0xFF; });
  if (type == api::MPSDataTypeBool) each([](Cell& x) { x.integer = x.integer != 0 ? 1 : 0; });
  return cells;
}

Id Graph::add(api::MPSDataType type, const Sizes& shape, const std::vector<Ref<Tensor>>& inputs,
              std::function<Cells(const Operands&)> compute) {
  size_of(type);
  count_of(shape);
  for (const Ref<Tensor>& input : inputs) expect(input->graph == this, "a tensor belongs to another graph");
  auto& tensor = autoreleased<Tensor>();
  tensor.graph = this;
  tensor.type = type;
  tensor.shape = shape;
  tensor.inputs = inputs;
  tensor.compute = std::move(compute);
  tensors.emplace_back(tensor);
  return &tensor;
}

void define_graph() {
  define<Graph>("new", [](Class&) -> Id { return new Graph; });
  define<Graph>("placeholderWithShape:dataType:name:", [](Graph& graph, Array& shape, api::MPSDataType type, Id) {
    return graph.add(type, numbers(shape), {}, nullptr);
  });
  define<Graph>("constantWithData:shape:dataType:", [](Graph& graph, Data& data, Array& shape, api::MPSDataType type) {
    expect(data.bytes.size() == count_of(numbers(shape)) * size_of(type), "a constant's data does not fill its shape");
    return graph.add(type, numbers(shape), {},
                     [cells = read(std::as_bytes(std::span(data.bytes)), type)](const Operands&) { return cells; });
  });
  define<Graph>("compileWithDevice:feeds:targetTensors:targetOperations:compilationDescriptor:",
                [](Graph& graph, GraphDevice&, Dictionary& feeds, Array& targets, Id, Compilation& compilation) {
                  expect(compilation.gpu_only, "by default work may go to the Neural Engine, which has no f32");
                  return compile(graph, feeds, targets);
                });
  define<Compilation>("new", [](Class&) -> Id { return new Compilation; });
  define<Compilation>("setOptimizationLevel:", [](Compilation& compilation, api::MPSGraphOptimization level) {
    compilation.gpu_only = level == api::MPSGraphOptimizationLevel0;
  });
  define<GraphDevice>("deviceWithMTLDevice:", [](Class&, Device&) -> Id { return &autoreleased<GraphDevice>(); });
  define<ShapedType>("initWithShape:dataType:", [](ShapedType& self, Array& shape, api::MPSDataType type) -> Id {
    self.type = type;
    self.shape = numbers(shape);
    return &self;
  });
  define<TensorData>("initWithMPSNDArray:", [](TensorData& self, NDArray& array) -> Id {
    self.array = array;
    return &self;
  });
  define<Executable>("feedTensors",
                     [](Executable& self) -> Id { return self.feeds->items.empty() ? nullptr : &*self.feeds; });
  define<Executable>("targetTensors", [](Executable& self) -> Id { return &*self.targets; });
  define<Executable>("encodeToCommandBuffer:inputsArray:resultsArray:executionDescriptor:",
                     [](Executable& self, Commands& commands, Array& inputs, Array& outputs, Id) {
                       return encode(self, commands, inputs, outputs);
                     });
}

}  // namespace stand_in
