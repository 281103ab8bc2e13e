# What ctest runs. The Python tests are run by pytest: see scripts/test.

# Each tests/unit/NAME.c is a cmocka program, unit_NAME, that may use any part of the compiler.
find_library(OG_CMOCKA cmocka)
if(OG_CMOCKA)
  file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*.c)
else()
  message(STATUS "cmocka is missing, so the unit tests are left out")
endif()
foreach(source IN LISTS unit_tests)
  cmake_path(GET source STEM name)
  add_executable(unit_${name} ${source})
  set_target_properties(unit_${name} PROPERTIES
    OG_SHARED_LIBRARIES ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(unit_${name} PRIVATE og_driver og_runtime ${OG_CMOCKA})
  add_test(NAME unit/${name} COMMAND unit_${name})
  set_tests_properties(unit/${name} PROPERTIES TIMEOUT 300)
endforeach()

# Each .og file below tests/lit holds its own commands, unless it is in a folder named Inputs.
if(EXISTS ${OG_LLVM_BINDIR}/FileCheck)
  file(GLOB_RECURSE lit_tests CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/lit/*.og)
  list(FILTER lit_tests EXCLUDE REGEX "/[Ii]nputs/")
else()
  message(STATUS "FileCheck is missing from ${OG_LLVM_BINDIR}, so tests/lit is left out")
endif()
foreach(name IN LISTS lit_tests)
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/tests/lit/run ${PROJECT_SOURCE_DIR}/tests/${name}
            ${PROJECT_BINARY_DIR}:${OG_LLVM_BINDIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()

include(Fuzz)
