# The Python module, if Python's and NumPy's headers are there. In the build tree it can be used
# with PYTHONPATH=build/python; pip is what installs it.

if(SKBUILD)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
else()
  find_package(Python 3.9 QUIET COMPONENTS Interpreter Development.Module NumPy)
endif()
if(NOT Python_FOUND OR Python_NumPy_VERSION VERSION_LESS 2)
  message(STATUS "Python with NumPy 2 is missing, so the Python module is left out")
  return()
endif()

# The interpreter that loads the module has no sanitizer's runtime.
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(options ${property})
  list(FILTER options EXCLUDE REGEX sanitize)
  set_directory_properties(PROPERTIES ${property} "${options}")
endforeach()

set(package ${CMAKE_CURRENT_BINARY_DIR}/opgraph)
file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
Python_add_library(og_python MODULE WITH_SOABI ${sources})
target_link_libraries(og_python PRIVATE Python::NumPy Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(og_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package} ${CMAKE_CURRENT_BINARY_DIR}/bin)
file(CREATE_LINK ../../opgraph ${CMAKE_CURRENT_BINARY_DIR}/bin/opgraph SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/opgraph opgraph/*.py*)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/opgraph/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS og_python DESTINATION opgraph)
  install(TARGETS opgraph DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
