// All of libvolute's API.
#pragma once

#include <volute/autograd.hpp>
#include <volute/cell.hpp>
#include <volute/io.hpp>
#include <volute/runtime.hpp>
#include <volute/tensor.hpp>
