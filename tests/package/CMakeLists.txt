# The checks read ELF files, and run the command on the cpu backend.
if(NOT (VOLUTE_INSTALL AND VOLUTE_COMMAND AND TARGET volute-cpu AND CMAKE_SYSTEM_NAME STREQUAL Linux))
  return()
endif()

foreach(step unpack library command_line gcc clang guest backend)
  volute_register_test(package-${step} package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${step} ${PROJECT_BINARY_DIR}
                       ENVIRONMENT CMAKE=${CMAKE_COMMAND} CPACK=${CMAKE_CPACK_COMMAND})
  if(step STREQUAL unpack)
    set_tests_properties(package-${step} PROPERTIES FIXTURES_SETUP archive)
  else()
    set_tests_properties(package-${step} PROPERTIES FIXTURES_REQUIRED archive)
  endif()
endforeach()

# Never built. It tells clang-tidy how guest.cpp is compiled.
add_library(package-guest OBJECT EXCLUDE_FROM_ALL guest.cpp)
target_include_directories(package-guest SYSTEM PRIVATE /usr/include/opencv4)
target_compile_options(package-guest PRIVATE -fopenmp)
target_link_libraries(package-guest PRIVATE volute)
