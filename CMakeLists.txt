cmake_minimum_required(VERSION 3.25)
project(volute VERSION 0.1.0 DESCRIPTION "A dynamic-graph deep learning runtime" LANGUAGES CXX)

option(VOLUTE_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(VOLUTE_COMMAND "Build the volute command" ${PROJECT_IS_TOP_LEVEL})
option(VOLUTE_WERROR "Treat warnings as errors" OFF)

include(cmake/targets.cmake)

add_subdirectory(src)
volute_add_subdirectories(backends)
if(VOLUTE_COMMAND AND EXISTS ${PROJECT_SOURCE_DIR}/tools/volute/CMakeLists.txt)
  add_subdirectory(tools/volute)
endif()
if(VOLUTE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
