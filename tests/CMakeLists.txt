find_package(Catch2 3 REQUIRED)

# Writes a page of the manual with its prose turned into comments, so that its examples can be compiled.
function(volute_extract_examples page output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX REPLACE "[/]\\*|\\*[/]" "" text "${text}")
  string(REGEX REPLACE "```cpp([^`]*)```" "*/\\1/*" text "${text}")
  file(CONFIGURE OUTPUT ${output} CONTENT "/*@text@*/\n" @ONLY)
endfunction()

# tools/run provides this Python. Without it, the tests that need it skip.
set(python sh -c [[test -n "$VOLUTE_PEER_PYTHON" || exit 4 && exec "$VOLUTE_PEER_PYTHON" "$@"]] sh)

volute_add_subdirectories(.)
