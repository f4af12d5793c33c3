find_package(Catch2 3 REQUIRED)

volute_add_subdirectories(.)
