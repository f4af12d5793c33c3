volute_add_test(metal)
target_link_libraries(test-metal PRIVATE volute-metal metal-stand-in)

volute_register_test(metal-planted-leak metal COMMAND test-metal [planted-leak])
set_tests_properties(metal-planted-leak PROPERTIES PASS_REGULAR_EXPRESSION "leaked: 1 of MTLBuffer")
