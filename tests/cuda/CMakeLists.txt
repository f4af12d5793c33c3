if(NOT TARGET volute-cuda)
  return()
endif()

volute_add_test(cuda)
target_sources(test-cuda PRIVATE $<TARGET_OBJECTS:volute-cuda>)
target_include_directories(test-cuda PRIVATE ${PROJECT_SOURCE_DIR}/backends/cuda)
target_link_libraries(test-cuda PRIVATE volute-cuda-dependencies ${CMAKE_DL_LIBS})

# The driver is never called, so the toolkit's stub can stand for it.
file(CREATE_LINK ${VOLUTE_cuda_LIBRARY} ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so.1 SYMBOLIC)
set_property(TEST cuda APPEND PROPERTY ENVIRONMENT_MODIFICATION
                                       LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR})
