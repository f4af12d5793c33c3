// All of libvolute's API. <volute/image.hpp> comes with a library of its own.
#pragma once

#include <volute/autograd.hpp>
#include <volute/cell.hpp>
#include <volute/data.hpp>
#include <volute/distributed.hpp>
#include <volute/io.hpp>
#include <volute/models.hpp>
#include <volute/nn.hpp>
#include <volute/ops.hpp>
#include <volute/optim.hpp>
#include <volute/runtime.hpp>
#include <volute/tensor.hpp>
