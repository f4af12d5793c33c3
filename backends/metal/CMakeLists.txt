# Elsewhere, only tests/metal builds these sources, against a stand-in for Apple's frameworks.
if(NOT APPLE)
  return()
endif()

volute_add_backend(metal)
set(frameworks CoreGraphics Foundation Metal MetalPerformanceShaders MetalPerformanceShadersGraph)
target_link_libraries(volute-metal PRIVATE objc "$<LINK_LIBRARY:NEEDED_FRAMEWORK,${frameworks}>")
