// Optimizers, and what else a training loop needs. None of it waits for the device.
#pragma once

#include <volute/optim/average.hpp>
#include <volute/optim/gradients.hpp>
#include <volute/optim/optimizer.hpp>
#include <volute/optim/rules.hpp>
#include <volute/optim/schedule.hpp>
