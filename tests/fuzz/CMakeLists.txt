find_package(fmt REQUIRED)

# Never built: `run` does that, with clang. It tells clang-tidy how parsers.cpp is compiled.
add_library(fuzz-parsers OBJECT EXCLUDE_FROM_ALL parsers.cpp)
target_include_directories(fuzz-parsers PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz-parsers PRIVATE volute fmt::fmt)
