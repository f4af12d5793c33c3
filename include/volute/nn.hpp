// Modules and layers. Names, defaults, initial values and state_dict keys follow PyTorch's.
#pragma once

#include <volute/nn/activation.hpp>
#include <volute/nn/attention.hpp>
#include <volute/nn/containers.hpp>
#include <volute/nn/conv.hpp>
#include <volute/nn/dropout.hpp>
#include <volute/nn/init.hpp>
#include <volute/nn/linear.hpp>
#include <volute/nn/module.hpp>
#include <volute/nn/norm.hpp>
#include <volute/nn/pool.hpp>
#include <volute/nn/recurrent.hpp>
#include <volute/nn/reshape.hpp>
#include <volute/nn/weighted.hpp>
