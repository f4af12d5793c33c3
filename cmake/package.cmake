# Installation and archives. The result can be moved, and brings the libraries that the system lacks.
include(CMakePackageConfigHelpers)

set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
set(lib ${CMAKE_INSTALL_LIBDIR})

# Builds what is installed, and no test.
add_custom_target(volute-installed)

# Installs those of the targets that are built. Further arguments go to install().
function(volute_install targets)
  foreach(target IN LISTS targets)
    if(TARGET ${target})
      set_property(TARGET ${target} PROPERTY INSTALL_RPATH ${origin} ${origin}/volute)
      install(TARGETS ${target} ${ARGN})
      add_dependencies(volute-installed ${target})
    endif()
  endforeach()
endfunction()

volute_install("volute;volute-image" EXPORT volute RUNTIME_DEPENDENCY_SET bundled)
volute_install(volute-cpu RUNTIME_DEPENDENCY_SET bundled LIBRARY DESTINATION ${lib})
# CUDA and MPI stay where they are: each must match a driver or launcher of the machine.
volute_install("volute-reference;volute-metal;volute-cuda;volute-mpi;volute-nccl" LIBRARY DESTINATION ${lib})
foreach(target volute-cuda volute-nccl)
  if(TARGET ${target})
    cmake_path(GET VOLUTE_nvrtc_LIBRARY PARENT_PATH toolkit)
    cmake_path(GET VOLUTE_cudnn_LIBRARY PARENT_PATH cudnn)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${toolkit} ${cudnn})
  endif()
endforeach()
install(RUNTIME_DEPENDENCY_SET bundled
        PRE_EXCLUDE_REGEXES "^(ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so)"
        POST_EXCLUDE_REGEXES "^/(usr/)?lib" "^/System/"
        LIBRARY DESTINATION ${lib}/volute)

if(VOLUTE_COMMAND)
  volute_install(volute-cli)
  file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET volute-cli PROPERTY INSTALL_RPATH ${origin}/${to_lib} ${origin}/${to_lib}/volute)
  install(DIRECTORY tools/volute/share/ DESTINATION share/volute)
endif()
install(DIRECTORY include/volute TYPE INCLUDE)
install(FILES LICENSE README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

target_include_directories(volute INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
install(TARGETS volute-backend EXPORT volute INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT volute NAMESPACE volute:: FILE volute-config.cmake DESTINATION ${lib}/cmake/volute)
write_basic_package_version_file(volute-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/volute-config-version.cmake DESTINATION ${lib}/cmake/volute)

file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/volute.pc.in volute.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/volute.pc DESTINATION ${lib}/pkgconfig)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
