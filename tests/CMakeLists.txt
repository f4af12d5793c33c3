find_package(Catch2 3 REQUIRED)

# Writes a page of the manual with its prose turned into comments, so that its examples can be compiled.
function(volute_extract_examples page output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX REPLACE "[/]\\*|\\*[/]" "" text "${text}")
  string(REGEX REPLACE "```cpp([^`]*)```" "*/\\1/*" text "${text}")
  file(CONFIGURE OUTPUT ${output} CONTENT "/*@text@*/\n" @ONLY)
endfunction()

volute_add_subdirectories(.)
