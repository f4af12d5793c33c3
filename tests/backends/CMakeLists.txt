# The table of checks comes with the command.
if(NOT TARGET volute-check)
  return()
endif()

add_executable(test-backends backends.cpp reference.cpp)
volute_set_up_test_program(test-backends)
target_link_libraries(test-backends PRIVATE volute-check ${CMAKE_DL_LIBS})
add_dependencies(test-backends volute-backends)
target_compile_definitions(test-backends PRIVATE ONNX_VECTORS_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/onnx_vectors.py")
add_subdirectory(broken)

foreach(tag core cpu threads cuda)
  volute_register_test(backends-${tag} backends COMMAND test-backends [${tag}])
endforeach()
volute_register_test(backends-avx2 backends COMMAND test-backends [cpu],[threads] ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
volute_register_test(backends-plugins backends COMMAND test-backends [plugins]
                     ENVIRONMENT VOLUTE_BACKEND_PATH=${CMAKE_CURRENT_BINARY_DIR}/broken)
