find_package(CLI11 2.6 REQUIRED)
find_package(fmt REQUIRED)

volute_glob_sources(sources)
# The table of backend checks is a library of its own, which the tests share.
list(FILTER sources EXCLUDE REGEX "/check/[^/]*$")
add_executable(volute-cli ${sources})
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/check/CMakeLists.txt)
  add_subdirectory(check)
  target_sources(volute-cli PRIVATE check/command.cpp)
  target_link_libraries(volute-cli PRIVATE volute-check)
endif()
set_target_properties(volute-cli PROPERTIES OUTPUT_NAME volute)
target_include_directories(volute-cli PRIVATE .)
target_link_libraries(volute-cli PRIVATE volute CLI11::CLI11 fmt::fmt)
target_compile_definitions(volute-cli PRIVATE CLI11_COMPILE VOLUTE_VERSION="${PROJECT_VERSION}")

# Files that parse arguments run once, and compile several times faster unoptimised.
list(FILTER sources INCLUDE REGEX "/(main|cli11|command)\\.cpp$")
set_source_files_properties(${sources} check/command.cpp PROPERTIES COMPILE_OPTIONS -O0)
