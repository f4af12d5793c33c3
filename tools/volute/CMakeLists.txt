find_package(CLI11 2.6 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

volute_glob_sources(sources)
# The table of backend checks is a library of its own, which the tests share.
list(FILTER sources EXCLUDE REGEX "/check/[^/]*$")
add_subdirectory(check)
add_executable(volute-cli ${sources} check/command.cpp)
set_target_properties(volute-cli PROPERTIES OUTPUT_NAME volute)
target_include_directories(volute-cli PRIVATE .)
target_link_libraries(volute-cli PRIVATE volute volute-image volute-check CLI11::CLI11 fmt::fmt
                                         nlohmann_json::nlohmann_json)
target_compile_definitions(volute-cli PRIVATE CLI11_COMPILE VOLUTE_VERSION="${PROJECT_VERSION}")

# Files that parse arguments run once, and compile several times faster unoptimised.
list(FILTER sources INCLUDE REGEX "/(main|cli11|command)\\.cpp$")
set_source_files_properties(${sources} check/command.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The command looks for its data in ../share/volute, in the build tree as in an installation.
file(COPY share/ DESTINATION ${PROJECT_BINARY_DIR}/share/volute)
