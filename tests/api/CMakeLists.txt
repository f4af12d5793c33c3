volute_add_test(api)
volute_extract_examples(docs/models.md models_examples.inc)
target_include_directories(test-api PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
