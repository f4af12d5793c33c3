volute_add_test(api)

# The manual, with its prose turned into comments, so that its examples are compiled and run.
set(manual ${PROJECT_SOURCE_DIR}/docs/models.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} examples)
string(REPLACE "```cpp" "*/" examples "${examples}")
string(REPLACE "```" "/*" examples "${examples}")
file(CONFIGURE OUTPUT models_examples.inc CONTENT "/*@examples@*/\n" @ONLY)
target_include_directories(test-api PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
