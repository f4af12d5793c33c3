# tests/api runs the examples of docs/models.md.
volute_extract_examples(README.md readme.cpp)
volute_extract_examples(docs/training.md training.cpp)
volute_extract_examples(docs/architecture.md architecture.cpp)
add_executable(test-docs readme.cpp training.cpp architecture.cpp)
target_link_libraries(test-docs PRIVATE volute)
target_compile_options(test-docs PRIVATE -O0)
volute_register_test(readme docs COMMAND test-docs)
set_tests_properties(readme PROPERTIES PASS_REGULAR_EXPRESSION "loss: 0\\.0" FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
