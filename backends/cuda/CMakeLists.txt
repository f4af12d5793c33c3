# Looks for each library itself, since a toolkit assembled from wheels lacks much that FindCUDAToolkit needs.
set(roots ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH /usr/local/cuda)
set(includes)
set(libraries)
foreach(header cuda cudnn)
  find_path(VOLUTE_${header}_INCLUDE ${header}.h HINTS ${roots} ${CUDNN_ROOT} PATH_SUFFIXES include)
  list(APPEND includes ${VOLUTE_${header}_INCLUDE})
endforeach()
foreach(library cuda nvrtc cublasLt cudnn)
  find_library(VOLUTE_${library}_LIBRARY ${library} HINTS ${roots} ${CUDNN_ROOT}
               PATH_SUFFIXES lib64 lib lib64/stubs lib/stubs)
  list(APPEND libraries ${VOLUTE_${library}_LIBRARY})
endforeach()
if("${includes};${libraries}" MATCHES "NOTFOUND")
  message(STATUS "Not building the cuda backend: it needs CUDA and cuDNN (set CUDAToolkit_ROOT)")
  return()
endif()
find_package(fmt REQUIRED)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cu *.cuh)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-Dfiles=${kernels}" -Doutput=${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp -P embed.cmake
  DEPENDS ${kernels} embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(volute-cuda-dependencies INTERFACE)
target_include_directories(volute-cuda-dependencies SYSTEM INTERFACE ${includes})
target_link_libraries(volute-cuda-dependencies INTERFACE ${libraries} fmt::fmt)

volute_add_backend(cuda)
target_sources(volute-cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_link_libraries(volute-cuda PRIVATE volute-cuda-dependencies)
