# backend/ is a project of its own, which builds against an installed Volute.
foreach(name api_tour audio custom_op segmentation fine_tune)
  if(name STREQUAL fine_tune AND NOT TARGET volute-image)
    continue()
  endif()
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE volute::volute)
  # They spend their time in the library, so they are built for a quick compile.
  target_compile_options(${name} PRIVATE -O0)
endforeach()

foreach(name audio custom_op segmentation)
  volute_register_test(example-${name} examples COMMAND ${name})
endforeach()
foreach(device cpu reference)
  if(TARGET volute-${device})
    volute_register_test(example-api_tour-${device} examples COMMAND api_tour ${device})
  endif()
endforeach()
# fine_tune needs pictures and weights, so tests/jobs runs it.
if(TARGET fine_tune)
  target_link_libraries(fine_tune PRIVATE volute::image)
endif()
