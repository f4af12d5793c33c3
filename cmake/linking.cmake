# What a program takes on by linking libvolute.
if(NOT PROJECT_IS_TOP_LEVEL)
  add_dependencies(volute volute-backends)
endif()
if(APPLE)
  return()
endif()

target_link_options(volute PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)

# Dependencies that come with their own libstdc++, as conda-forge's do, may need a newer one than the system has.
# A process loads only one, so programs get a run path to it. Its folder holds nothing else that they could pick up.
find_library(VOLUTE_LIBSTDCXX libstdc++.so.6 NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
if(VOLUTE_LIBSTDCXX AND TARGET volute-cpu)
  set(volute_libstdcxx_folder volute/libstdc++)
  set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${volute_libstdcxx_folder})
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${VOLUTE_LIBSTDCXX} ${folder}/libstdc++.so.6 SYMBOLIC)
  # What is installed too must not take the build tree's path along.
  set(is_installed $<IN_LIST:$<TARGET_PROPERTY:NAME>,volute-cli$<SEMICOLON>volute-image>)
  target_link_options(
    volute INTERFACE $<BUILD_INTERFACE:$<$<NOT:${is_installed}>:LINKER:-rpath,${folder}>>
    $<INSTALL_INTERFACE:LINKER:-rpath,$<TARGET_FILE_DIR:volute::volute>/${volute_libstdcxx_folder}>)
  set(CMAKE_BUILD_RPATH ${folder})
endif()
