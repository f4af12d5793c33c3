# These tests drive the command from Python.
if(NOT TARGET volute-cli)
  return()
endif()

set(suites recovery results)
set(programs VOLUTE_COMMAND=$<TARGET_FILE:volute-cli> VOLUTE_FINE_TUNE=$<TARGET_FILE:fine_tune>)
if(TARGET volute-mpi AND MPIEXEC_EXECUTABLE)
  add_executable(test-ranks ranks.cpp)
  target_link_libraries(test-ranks PRIVATE volute)
  target_compile_options(test-ranks PRIVATE -O0)
  list(APPEND suites parallel)
  list(APPEND programs VOLUTE_RANKS=$<TARGET_FILE:test-ranks> VOLUTE_MPIRUN=${MPIEXEC_EXECUTABLE})
endif()

foreach(suite IN LISTS suites)
  volute_register_test(
    jobs-${suite} jobs
    COMMAND ${python} -B -m unittest discover -v -s ${CMAKE_CURRENT_SOURCE_DIR} -p test_${suite}.py
    ENVIRONMENT ${programs})
endforeach()
if(parallel IN_LIST suites)
  # Open MPI leaks, and patches the functions that AddressSanitizer intercepts.
  set_property(TEST jobs-parallel APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0 OMPI_MCA_memory=^patcher)
endif()
