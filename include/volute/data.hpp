// Datasets, the loader and augmentations. JPEG and PNG files are in <volute/image.hpp>.
#pragma once

#include <volute/data/augment.hpp>
#include <volute/data/dataset.hpp>
#include <volute/data/loader.hpp>
#include <volute/data/random.hpp>
