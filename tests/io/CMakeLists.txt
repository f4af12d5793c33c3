find_package(dlpack REQUIRED)

volute_add_test(io)
target_link_libraries(test-io PRIVATE dlpack::dlpack)
target_compile_definitions(test-io PRIVATE PEER_FILES_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/peer_files.py")
