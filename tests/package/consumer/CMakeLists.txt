# A user's project. It takes an installed Volute, or fetches one if VOLUTE_REPOSITORY names a git URL.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(VOLUTE_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(volute GIT_REPOSITORY ${VOLUTE_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(volute)
else()
  find_package(volute 0.1 REQUIRED)
endif()

add_executable(train train.cpp)
target_link_libraries(train PRIVATE volute::volute volute::image)
