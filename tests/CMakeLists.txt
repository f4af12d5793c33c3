find_package(Catch2 3 REQUIRED)
if(VOLUTE_LIBSTDCXX)
  # Catch2 may be built against a newer libstdc++ than the compiler's own.
  target_link_libraries(Catch2::Catch2 INTERFACE ${VOLUTE_LIBSTDCXX})
endif()

volute_add_subdirectories(.)
