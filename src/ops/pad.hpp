#pragma once

#include <volute/ops/join.hpp>

namespace volute {

/// The gradient of pad, for amounts that are not negative: the border is folded back onto the cells that it copied.
Tensor pad_grad(const Tensor& dy, const std::vector<std::int64_t>& amounts, PaddingMode mode);

}  // namespace volute
