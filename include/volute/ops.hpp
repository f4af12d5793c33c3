// Every tensor op. Names, semantics and defaults follow PyTorch's.
#pragma once

#include <volute/ops/activation.hpp>
#include <volute/ops/conv.hpp>
#include <volute/ops/creation.hpp>
#include <volute/ops/elementwise.hpp>
#include <volute/ops/index.hpp>
#include <volute/ops/join.hpp>
#include <volute/ops/loss.hpp>
#include <volute/ops/matmul.hpp>
#include <volute/ops/norm.hpp>
#include <volute/ops/pool.hpp>
#include <volute/ops/random.hpp>
#include <volute/ops/reduce.hpp>
#include <volute/ops/resample.hpp>
#include <volute/ops/signal.hpp>
