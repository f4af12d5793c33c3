set(backend ${PROJECT_SOURCE_DIR}/backends/metal)

add_executable(test-metal-api print_api.cpp)
target_include_directories(test-metal-api PRIVATE ${backend})
target_compile_options(test-metal-api PRIVATE -O0)
volute_register_test(metal-api metal COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check_api.py
                                             $<TARGET_FILE:test-metal-api>)

if(APPLE)
  if(TARGET volute-cli AND TARGET volute-metal)
    volute_register_test(metal-check-backend metal COMMAND volute-cli check-backend metal)
  endif()
  return()
endif()

# The backend's own sources. The stand-in's audit takes the place of their entry point.
file(GLOB sources CONFIGURE_DEPENDS ${backend}/*.cpp)
add_library(volute-metal OBJECT ${sources})
target_include_directories(volute-metal PUBLIC ${backend})
target_link_libraries(volute-metal PUBLIC volute::backend)
target_compile_definitions(volute-metal PRIVATE volute_backend=unaudited_backend)
target_compile_options(volute-metal PRIVATE -O0)

file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(metal-stand-in OBJECT ${sources})
target_link_libraries(metal-stand-in PUBLIC volute-metal)
target_compile_options(metal-stand-in PRIVATE -O1)

# The plugin lies apart from the others, where only these tests look.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/plugin)
add_library(test-metal-plugin MODULE)
target_link_libraries(test-metal-plugin PRIVATE volute-metal metal-stand-in)
set_target_properties(test-metal-plugin PROPERTIES OUTPUT_NAME volute-metal LIBRARY_OUTPUT_DIRECTORY ${folder})

# A leak or a refusal fails each of these as it exits.
add_subdirectory(cases)
volute_register_test(metal-api-tour metal COMMAND api_tour metal ENVIRONMENT VOLUTE_BACKEND_PATH=${folder})
if(TARGET volute-cli)
  volute_register_test(metal-check-backend metal COMMAND volute-cli check-backend metal
                       ENVIRONMENT VOLUTE_BACKEND_PATH=${folder})
  volute_register_test(metal-commands metal COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check_commands.py
                                                    $<TARGET_FILE:volute-cli> ${folder} ${PROJECT_BINARY_DIR})
endif()
