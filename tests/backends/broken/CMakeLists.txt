# Plugins that must not load, in a folder of their own.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_SKIP_BUILD_RPATH ON)

foreach(name hollow newer orphan)
  add_library(volute-${name} MODULE broken.cpp)
  target_link_libraries(volute-${name} PRIVATE volute::backend)
  add_dependencies(test-backends volute-${name})
endforeach()
target_compile_definitions(volute-newer PRIVATE VERSIONS_AHEAD=1)

# With no run path, the loader cannot find it.
add_library(absent SHARED broken.cpp)
target_link_libraries(absent PRIVATE volute::backend)
set_target_properties(absent PROPERTIES LIBRARY_OUTPUT_DIRECTORY elsewhere)
target_link_libraries(volute-orphan PRIVATE absent)
target_link_options(volute-orphan PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-as-needed>)

configure_file(broken.cpp libvolute-corrupt.so COPYONLY)
# As an interrupted copy leaves it.
add_custom_command(TARGET volute-hollow POST_BUILD VERBATIM
                   COMMAND head -c 5000 $<TARGET_FILE:volute-hollow> > libvolute-truncated.so)
