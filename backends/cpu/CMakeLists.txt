find_package(dnnl 3 QUIET)
find_package(hwy 1.2 QUIET)
# Prefer the OpenMP library that came with oneDNN: a process loads only one.
find_library(OpenMP_gomp_LIBRARY gomp NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT dnnl_FOUND OR NOT hwy_FOUND OR NOT OpenMP_CXX_FOUND)
  message(STATUS "Volute: leaving out the cpu backend, which needs oneDNN 3, Highway 1.2 and OpenMP")
  return()
endif()

volute_add_backend(cpu)
target_link_libraries(volute-cpu PRIVATE DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
# A step must give the same bits wherever it is inlined, so nothing is contracted.
target_compile_options(volute-cpu PRIVATE -ffp-contract=off -fno-math-errno)
file(GLOB vectorised simd/*.cpp)
set_source_files_properties(${vectorised} PROPERTIES COMPILE_OPTIONS -O3)
