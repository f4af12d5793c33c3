#pragma once

#include <functional>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <volute/autograd.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim.hpp>

using Floats = std::vector<float>;
using Names = std::vector<std::string>;

inline Floats values_of(const volute::Tensor& x) { return x.to_vector<float>(); }

/// Checks that `work` throws volute::Error, and that the message has each of the words.
inline void check_error(const char* source, const std::function<void()>& work, const Names& words) {
  INFO(source);
  try {
    work();
    FAIL_CHECK("nothing was thrown");
  } catch (const volute::Error& error) {
    const std::string message = error.what();
    INFO(message);
    for (const std::string& word : words) CHECK(message.contains(word));
  }
}

#define REFUSED(expression, ...) check_error(#expression, [&] { static_cast<void>(expression); }, {__VA_ARGS__})
