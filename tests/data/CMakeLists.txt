if(NOT TARGET volute-image)
  return()
endif()
volute_add_test(data)
target_link_libraries(test-data PRIVATE volute-image)
target_compile_definitions(test-data PRIVATE MAKE_PICTURES="${CMAKE_CURRENT_SOURCE_DIR}/make_pictures.py")

add_executable(compare-loader ${PROJECT_SOURCE_DIR}/tools/compare/loader.cpp)
target_link_libraries(compare-loader PRIVATE volute-image)
