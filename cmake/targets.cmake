# What all of the project's targets have in common.
include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${VOLUTE_WERROR})
add_compile_options(-Wall -Wextra -Wpedantic)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O2)
endif()

# Plugins are found beside the library, in the build tree as in an installation.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Sets `variable` to the C++ sources in and under the current folder.
macro(volute_glob_sources variable)
  file(GLOB_RECURSE ${variable} CONFIGURE_DEPENDS *.cpp)
endmacro()

# Adds each folder in `parent` that has a CMakeLists.txt.
function(volute_add_subdirectories parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# What a plugin links: the headers, without the core.
add_library(volute-backend INTERFACE)
add_library(volute::backend ALIAS volute-backend)
set_target_properties(volute-backend PROPERTIES EXPORT_NAME backend)
target_compile_features(volute-backend INTERFACE cxx_std_20)
target_include_directories(volute-backend INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# Makes the plugin volute-NAME from the current folder.
function(volute_add_backend name)
  volute_glob_sources(sources)
  add_library(volute-${name} MODULE ${sources})
  target_include_directories(volute-${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(volute-${name} PRIVATE volute::backend)
  add_dependencies(volute-backends volute-${name})
endfunction()

function(volute_set_up_test_program target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE volute Catch2::Catch2WithMain)
  # Tests spend their time in the library, so they are built for a quick compile.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# Makes the Catch2 program test-NAME from the current folder, as one CTest entry with the label NAME.
function(volute_add_test name)
  volute_glob_sources(sources)
  add_executable(test-${name} ${sources})
  volute_set_up_test_program(test-${name})
  volute_register_test(${name} ${name} COMMAND test-${name})
endfunction()

# Adds a CTest entry: volute_register_test(NAME LABEL COMMAND ... [ENVIRONMENT VARIABLE=VALUE ...]).
# Exit code 4, which Catch2 gives if all of its cases skip, shows it as skipped.
function(volute_register_test name label)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  list(PREPEND test_ENVIRONMENT VOLUTE_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)
  set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 4 ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()
