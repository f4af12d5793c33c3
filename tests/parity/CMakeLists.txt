volute_add_test(parity)
target_compile_definitions(test-parity PRIVATE VOLUTE_ORACLE="${CMAKE_CURRENT_SOURCE_DIR}/oracle.py")
