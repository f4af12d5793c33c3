#include <volute/autograd.hpp>
#include <volute/data/loader.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/matmul.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace {

using namespace volute;
using Catch::Matchers::ContainsSubstring;
using Numbers = std::vector<std::int64_t>;

/// Each sample is its index and a random number.
struct Draws : data::Dataset {
  std::int64_t broken = -1;
  std::int64_t misshapen = -1;

  [[nodiscard]] std::int64_t size() const override { return 23; }
  [[nodiscard]] TensorMap get(std::int64_t index, data::Random& random) const override {
    if (index == broken) throw Error("this sample is broken");
    const Tensor draw = full(index == misshapen ? 2 : 1, random.integer(0, 1 << 30), {.dtype = DType::i64});
    return {{"index", tensor({index})}, {"draw", draw}};
  }
};

Numbers take_epoch(data::Loader& loader, const std::string& name) {
  Numbers all;
  for (const TensorMap& batch : loader) {
    for (const std::int64_t number : batch.at(name).to_vector<std::int64_t>()) all.push_back(number);
  }
  return all;
}

Numbers sorted(Numbers numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

data::LoaderOptions shuffled(int workers, data::Shard shard = {}) {
  return {.batch_size = 5, .shuffle = true, .seed = 7, .workers = workers, .shard = shard};
}

TEST_CASE("An epoch has every sample once, in an order of its own") {
  data::Loader loader(Draws(), shuffled(2));
  const Numbers first = take_epoch(loader, "index");
  const Numbers second = take_epoch(loader, "index");
  CHECK(first != second);
  CHECK(sorted(first) == arange(23).to_vector<std::int64_t>());
  CHECK(sorted(second) == sorted(first));
  CHECK(loader.epoch() == 2);

  data::Loader plain(Draws(), {.batch_size = 5, .drop_last = true});
  CHECK(take_epoch(plain, "index") == arange(20).to_vector<std::int64_t>());
}

TEST_CASE("Randomness follows the seed, the epoch and the sample, and not the workers") {
  data::Loader alone(Draws(), shuffled(0));
  const Numbers first = take_epoch(alone, "draw");
  const Numbers second = take_epoch(alone, "draw");
  CHECK(sorted(first) != sorted(second));
  for (const int workers : {1, 2, 7}) {
    data::Loader loader(Draws(), shuffled(workers));
    CHECK(take_epoch(loader, "draw") == first);
    CHECK(take_epoch(loader, "draw") == second);
  }
  data::Loader in_order(Draws(), {.batch_size = 3, .seed = 7});
  CHECK(sorted(take_epoch(in_order, "draw")) == sorted(first));
  data::Loader reseeded(Draws(), {.seed = 8});
  CHECK(sorted(take_epoch(reseeded, "draw")) != sorted(first));
}

TEST_CASE("The caller's Autocast does not reach the dataset") {
  struct Products : Draws {
    [[nodiscard]] TensorMap get(std::int64_t /*index*/, data::Random& /*random*/) const override {
      return {{"x", matmul(ones({1, 1}), ones({1, 1}))}};
    }
  };
  const Autocast mixed;
  CHECK(data::Loader(Products(), {.workers = 0}).next().at("x").dtype() == DType::f32);
}

TEST_CASE("The largest batch size takes the whole dataset") {
  data::Loader loader(Draws(), {.batch_size = INT64_MAX});
  CHECK(loader.size() == 1);
  CHECK(loader.next().at("index").size(0) == 23);
}

TEST_CASE("A loader goes on from its state, and refuses another's") {
  data::Loader loader(Draws(), shuffled(3));
  for (int batch = 0; batch < 7; ++batch) static_cast<void>(loader.next());
  const TensorMap state = loader.state_dict();
  data::Loader resumed(Draws(), shuffled(1));
  static_cast<void>(resumed.next());
  resumed.load_state_dict(state);
  const Numbers rest = take_epoch(loader, "draw");
  CHECK(rest.size() == 13);
  CHECK(take_epoch(resumed, "draw") == rest);
  CHECK_THROWS_WITH(data::Loader(Draws(), {.batch_size = 4}).load_state_dict(state), ContainsSubstring("batch size"));
}

TEST_CASE("Shards split each batch, even one with fewer samples than shards") {
  data::Loader whole(Draws(), shuffled(0));
  std::vector<data::Loader> shards;
  shards.reserve(4);
  for (int index = 0; index < 4; ++index) shards.emplace_back(Draws(), shuffled(1, {index, 4}));
  for (const TensorMap& batch : whole) {
    Numbers joined;
    for (data::Loader& shard : shards) {
      for (const std::int64_t draw : shard.next().at("draw").to_vector<std::int64_t>()) joined.push_back(draw);
    }
    CHECK(joined == batch.at("draw").to_vector<std::int64_t>());
  }
}

TEST_CASE("A bad sample fails its own batch alone") {
  Draws draws;
  draws.broken = 2;
  draws.misshapen = 8;
  for (const int workers : {0, 3}) {
    data::Loader loader(draws, {.batch_size = 5, .workers = workers});
    CHECK_THROWS_WITH(loader.next(), "this sample is broken");
    CHECK_THROWS_WITH(loader.next(), ContainsSubstring("'draw' is i64 [2] in sample 8"));
    CHECK(take_epoch(loader, "index") == arange(10, 23).to_vector<std::int64_t>());
  }
}

TEST_CASE("Tensors in any layout come out as they went in") {
  const Tensor values = arange(120).reshape({2, 3, 4, 5}).permute({3, 1, 0, 2});
  data::Loader loader(data::TensorDataset({{"x", values}}), {.batch_size = 2});
  CHECK(take_epoch(loader, "x") == values.to_vector<std::int64_t>());
  CHECK(loader.next().at("x").shape() == Shape{2, 3, 2, 4});
  CHECK_THROWS_WITH(data::TensorDataset({{"x", values}, {"y", arange(4)}}), ContainsSubstring("'y' has 4"));
}

}  // namespace
