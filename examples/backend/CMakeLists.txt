# A backend that is built apart from Volute, against its installed headers. docs/backends.md walks through it.
cmake_minimum_required(VERSION 4.4)
project(volute-tiny LANGUAGES CXX)

find_package(volute 0.1 REQUIRED)

add_library(volute-tiny MODULE tiny.cpp)
target_link_libraries(volute-tiny PRIVATE volute::backend)
set_target_properties(volute-tiny PROPERTIES CXX_VISIBILITY_PRESET hidden)
