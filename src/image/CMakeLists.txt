# Codecs stay out of libvolute. Only the command cannot do without them.
if(VOLUTE_COMMAND)
  set(needed REQUIRED)
endif()
find_package(JPEG ${needed})
find_package(PNG ${needed})
if(NOT JPEG_FOUND OR NOT PNG_FOUND)
  return()
endif()

volute_glob_sources(sources)
add_library(volute-image SHARED ${sources})
add_library(volute::image ALIAS volute-image)
target_include_directories(volute-image PRIVATE ..)
target_link_libraries(volute-image PUBLIC volute PRIVATE fmt::fmt JPEG::JPEG PNG::PNG)
# A file called libvolute-NAME would be taken for a backend.
set_target_properties(volute-image PROPERTIES OUTPUT_NAME volute_image EXPORT_NAME image VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_property(GLOBAL APPEND PROPERTY volute_libraries volute-image)
