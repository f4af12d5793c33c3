// One map over a list of tensors, such as an optimizer's update. Each block takes a piece of one item.

struct Item {
  Operands operands;
  i64 length;
  i64 first_block;
};

struct Items {
  Item items[capacity];
};

template <int V>
struct Access {
  const Operands& operands;
  i64 place;

  template <int K>
  DEVICE Indices index() const {
    constexpr int stride = strides[K];
    return {place * stride, stride};
  }
  DEVICE Scalar scalar(int i) const { return operands.scalars[i]; }
  template <int K, class T>
  DEVICE Pack<T, V> load() const {
    const T* from = static_cast<const T*>(operands.tensors[K]) + index<K>().first;
    return index<K>().step != 0 ? Pack<T, V>::load(from) : Pack<T, V>::gather(from, 0);
  }
  template <int K>
  DEVICE auto use(const auto& loaded) const {
    return loaded;
  }
  template <int K, class T>
  DEVICE void store(const Pack<T, V>& values) const {
    values.store(static_cast<T*>(operands.tensors[K]) + place);
  }
};

template <int V>
DEVICE void run(const Operands& operands, i64 first, i64 end) {
  using Lanes = Program::Lanes<V>;
  if (first + threadIdx.x * V >= end) return;
  Lanes lanes;
  lanes.begin(Access<V>{operands});
  _Pragma("unroll 1") for (i64 place = first + threadIdx.x * V; place < end; place += blockDim.x * V) {
    const Access<V> access{operands, place};
    lanes.template step<0>(access, Lanes::fetch(access), {});
  }
}

extern "C" __global__ __launch_bounds__(256) void batch(const __grid_constant__ Items list, int count) {
  int found = 0;
  for (int reach = capacity / 2; reach > 0; reach /= 2) {
    if (found + reach < count && list.items[found + reach].first_block <= blockIdx.x) found += reach;
  }
  const Item& item = list.items[found];
  const i64 first = (blockIdx.x - item.first_block) * piece;
  const i64 end = min(first + piece, item.length);
  const i64 packed_end = aligned ? end / 4 * 4 : first;
  begin_kernel();
  if (aligned) run<4>(item.operands, first, packed_end);
  run<1>(item.operands, packed_end, end);
}
