find_package(Catch2 3 REQUIRED)
if(VOLUTE_LIBSTDCXX)
  # Catch2 may be built against a newer libstdc++ than the compiler's own.
  target_link_libraries(Catch2::Catch2 INTERFACE ${VOLUTE_LIBSTDCXX})
endif()

# Writes a page of the manual with its prose turned into comments, so that its examples can be compiled.
function(volute_extract_examples page output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${page})
  file(READ ${PROJECT_SOURCE_DIR}/${page} text)
  string(REGEX REPLACE "[/]\\*|\\*[/]" "" text "${text}")
  string(REGEX REPLACE "```cpp([^`]*)```" "*/\\1/*" text "${text}")
  file(CONFIGURE OUTPUT ${output} CONTENT "/*@text@*/\n" @ONLY)
endfunction()

volute_add_subdirectories(.)
