find_package(Threads REQUIRED)

volute_glob_sources(sources)
list(FILTER sources EXCLUDE REGEX "/command\\.cpp$")
add_library(volute-check STATIC ${sources})
target_include_directories(volute-check INTERFACE ..)
target_link_libraries(volute-check PUBLIC volute PRIVATE fmt::fmt Threads::Threads)
# The tables spend their time in the library, so they are built for a quick compile.
list(FILTER sources INCLUDE REGEX "_cases\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
