find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

volute_add_test(runtime)
target_link_libraries(test-runtime PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(test-runtime volute-backends)
# Freeing each buffer at once would wait for the device every time.
foreach(device simulated cuda)
  volute_register_test(runtime-${device} runtime COMMAND test-runtime
                       ENVIRONMENT VOLUTE_TEST_DEVICE=${device} VOLUTE_DEBUG_MEMORY=0)
endforeach()
