// Tensors in files and in other libraries' memory.
#pragma once

#include <volute/io/checkpoint.hpp>
#include <volute/io/exchange.hpp>
#include <volute/io/files.hpp>
