find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(dlpack REQUIRED)
find_package(miniz REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp runtime/*.cpp autograd/*.cpp ops/*.cpp nn/*.cpp optim/*.cpp
     io/*.cpp data/*.cpp models/*.cpp)
list(APPEND sources distributed/data_parallel.cpp distributed/world.cpp)
add_library(volute SHARED ${sources})
add_library(volute::volute ALIAS volute)
# The public headers ask for no more, so that nvcc can compile them.
target_compile_features(volute INTERFACE cxx_std_20)
if(NOT APPLE)
  target_link_options(volute PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
target_compile_options(volute PRIVATE -fno-semantic-interposition)
target_include_directories(volute PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(volute PRIVATE fmt::fmt spdlog::spdlog_header_only nlohmann_json::nlohmann_json dlpack::dlpack
                                     miniz::miniz ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(volute PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# Its loops over pixels are left to the vectoriser.
set_source_files_properties(data/resample.cpp PROPERTIES COMPILE_OPTIONS -O3)

volute_add_subdirectories(.)
